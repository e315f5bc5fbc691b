/* Quest's way to measure cache use on Nehalem and Westmere: its own misses by offcore response, all by the
 * uncore. */
#include "guest-tests/bare/runtime/pmu.h"
#include "guest-tests/bare/runtime/walk.h"

/* Demand, prefetch and write-back requests, from DRAM or a remote cache. */
enum { OWN_MISSES = 0x707f };

void guest_main(void)
{
	bool westmere = (cpuid(1).eax >> 16 & 0xf) == 2;

	pmu_find();
	walk(1);
	wrmsr(0x1a6, OWN_MISSES);
	wrmsr(0x1a7, OWN_MISSES);
	check(take_faults() == !westmere, "only Westmere has a second offcore register");
	wrmsr(select_msr(0), 0x01b7 | SELECT_OS | SELECT_USR | SELECT_ANY_THREAD | SELECT_EN);
	wrmsr(select_msr(1), (westmere ? 0x01bb : 0x01b7) | SELECT_OS | SELECT_USR | SELECT_EN);
	wrmsr(0x3c0, 0x0f0a | SELECT_EN);
	wrmsr(0x3c1, 0x0309 | SELECT_EN);
	wrmsr(0x395, 1);
	uint64_t start = rdtsc();

	wrmsr(0x391, BIT(32) | 3);
	walk(1);
	wrmsr(0x391, 0);
	uint64_t elapsed = rdtsc() - start;

	check_walk("offcore response 0", rdpmc(0));
	check_walk("a second offcore counter", rdpmc(1));
	check_walk("uncore lines in", rdmsr(0x3b0));
	check_walk("uncore misses", rdmsr(0x3b1));
	check_range("the uncore's fixed counter", rdmsr(0x394), elapsed / 2, elapsed);
	check(!take_faults(), "nothing else faults");
}
