/* L4Ka::Pistachio's set-ups: user and kernel instructions on a P6, K8 or Pentium 4, and the last one's energy
 * counters. */
#include "guest-tests/bare/runtime/pmu.h"

enum { ROUNDS = 100000, P4_COUNTER = 0x300, P4_CCCR = 0x360, USR = 4, OS = 8 };

static void p4_start(unsigned counter, uint32_t escr, uint64_t select, uint64_t event, uint64_t mask,
                     uint64_t rings)
{
	wrmsr(escr, event << 25 | mask << 9 | rings);
	wrmsr(P4_COUNTER + counter, 0);
	wrmsr(P4_CCCR + counter, 0x31000 | select << 13);
}

static void check_rings(uint64_t user, uint64_t kernel)
{
	in_user_mode(known_loop, ROUNDS);
	known_loop(UINT64_C(2) * ROUNDS);
	check_range("user instructions", rdpmc(user), 10 * ROUNDS, 10 * ROUNDS + 100);
	check_range("kernel instructions", rdpmc(kernel), 20 * ROUNDS, 20 * ROUNDS + 5000);
}

static uint64_t load_and_store(uint64_t rounds)
{
	uint64_t cell = 0;

	__asm__ volatile("1: mov %1, %%rax; mov %%rax, %1; dec %0; jnz 1b"
	                 : "+r"(rounds), "+m"(cell)
	                 :
	                 : "rax", "cc");
	return 0;
}

static void within_3_percent(const char *what, uint64_t count, uint64_t wanted)
{
	check_range(what, count, wanted * 97 / 100, wanted * 103 / 100);
}

/* More counters than the host may have, so the counts may be scaled. */
static void account_energy(void)
{
	const uint64_t rounds = 50000000;

	wrmsr(0x3f0, 0x1fc00);
	wrmsr(0x3f1, 0x1000001);
	wrmsr(0x3f2, 1);
	p4_start(0, 0x3a2, 6, 0x13, 0x1, USR | OS);    /* unhalted cycles */
	p4_start(1, 0x3aa, 2, 0x03, 0x3a, USR | OS);   /* MOB load replays */
	p4_start(4, 0x3c0, 0, 0x09, 0x7, USR | OS);    /* uop queue writes */
	p4_start(5, 0x3c2, 2, 0x04, 0x1e, USR | OS);   /* retired branches */
	p4_start(8, 0x3a4, 1, 0x04, 0x8000, USR | OS); /* x87 uops */
	p4_start(12, 0x3b8, 4, 0x03, 0x1, USR | OS);   /* mispredictions */
	p4_start(13, 0x3cc, 5, 0x08, 0x3, USR | OS);   /* memory retired */
	p4_start(14, 0x3cd, 5, 0x09, 0x3, USR | OS);   /* L1 load misses */
	p4_start(16, 0x3bc, 2, 0x02, 0x6, USR | OS);   /* uop type */
	in_user_mode(load_and_store, rounds);
	within_3_percent("cycles", rdpmc(0), 4 * rounds);
	within_3_percent("branches", rdpmc(5), rounds);
	within_3_percent("memory retired", rdpmc(13), 2 * rounds);
	check_range("mispredictions", rdpmc(12), 0, 1000);
	check_range("L1 load misses", rdpmc(14), 0, 1000);
	check(rdpmc(BIT(31) | 8) == 0, "an event that the host lacks stands still");
}

void guest_main(void)
{
	pmu_find();
	if (pmu.intel && (cpuid(1).eax >> 8 & 0xf) == 0xf) {
		p4_start(12, 0x3b8, 4, 0x02, 0x3, USR);
		p4_start(14, 0x3b9, 4, 0x02, 0x3, OS);
		check_rings(12, 14);
		account_energy();
	} else {
		wrmsr(select_msr(0), 0x4100c0);
		wrmsr(select_msr(1), 0x4200c0);
		check_rings(0, 1);
	}
	check(!take_faults(), "nothing faults");
}
