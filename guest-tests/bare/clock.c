/* On a host without counters: cycles by the clock, with their overflows, and nothing else. */
#include "guest-tests/bare/runtime/pmu.h"

enum { PERIOD = 5000000, PERIODS = 20, FIXED_REFERENCE = 0x40000002 };

static volatile uint64_t interrupts;

static void on_pmi(struct frame *frame)
{
	(void)frame;
	interrupts++;
	set_period(0, PERIOD);
	apic_write(APIC_LVTPC, LVT_NMI);
}

static uint64_t await_interrupts(uint64_t count)
{
	while (interrupts < count)
		continue;
	return 0;
}

void guest_main(void)
{
	pmu_find();
	check(cpuid(0xa).ebx == 0x7a, "only cycles and reference cycles are advertised");
	set_handler(VECTOR_NMI, on_pmi);
	apic_write(APIC_LVTPC, LVT_NMI);
	set_period(0, PERIOD);
	uint64_t start = rdtsc();

	wrmsr(pmu.control, BIT(34) | 1);
	wrmsr(0x38d, 0x300);
	wrmsr(select_msr(0), pmu.cycles | SELECT_USR | SELECT_OS | SELECT_INT | SELECT_EN);
	in_user_mode(await_interrupts, PERIODS);
	wrmsr(pmu.control, 0);
	check_range("reference cycles cover the periods, and no more than the time", rdpmc(FIXED_REFERENCE),
	            PERIODS * PERIOD, rdtsc() - start);
}
