/* Known loops on every counter, in both rings. */
#include "guest-tests/bare/runtime/pmu.h"

enum { ROUNDS = 100000, AROUND = 100 };

static uint64_t measure(unsigned i, uint64_t select, bool user)
{
	wrmsr(counter_msr(i), 0);
	pmu_select(i, select | SELECT_EN);
	if (user)
		in_user_mode(known_loop, ROUNDS);
	else
		known_loop(ROUNDS);
	pmu_select(i, 0);
	return rdmsr(counter_msr(i));
}

static uint64_t loop_between_readings(uint64_t selector)
{
	uint64_t before = rdpmc(selector);

	known_loop(ROUNDS);
	return rdpmc(selector) - before;
}

static void near(const char *what, uint64_t count, uint64_t wanted)
{
	check_range(what, count, wanted, wanted + AROUND);
}

void guest_main(void)
{
	const uint64_t instructions = UINT64_C(10) * ROUNDS;

	pmu_find();
	for (unsigned i = 0; i < pmu.counters; i++) {
		near("kernel instructions", measure(i, EVENT_INSTRUCTIONS | SELECT_OS, false), instructions);
		near("user instructions", measure(i, EVENT_INSTRUCTIONS | SELECT_USR, true), instructions);
		near("branches", measure(i, EVENT_BRANCHES | SELECT_USR, true), ROUNDS);
	}
	near("ring 0 is left out", measure(0, EVENT_INSTRUCTIONS | SELECT_USR, false), 0);
	near("ring 3 is left out", measure(0, EVENT_INSTRUCTIONS | SELECT_OS, true), 0);
	near("branch misses", measure(0, EVENT_BRANCH_MISSES | SELECT_USR, true), 0);
	check_range("cycles", measure(0, pmu.cycles | SELECT_USR, true), ROUNDS, 10 * instructions);

	wrmsr(select_msr(0), EVENT_INSTRUCTIONS | SELECT_USR | SELECT_OS | SELECT_EN);
	near("RDPMC is live in ring 0", loop_between_readings(0), instructions);
	near("RDPMC is live in ring 3", in_user_mode(loop_between_readings, 0), instructions);
	wrmsr(counter_msr(0), 5000);
	near("a running counter can be written", rdpmc(0), 5000);
	for (unsigned bit = 31; bit <= 32 && bit < pmu.written_bits; bit++) {
		wrmsr(counter_msr(0), BIT(bit) - 5000);
		known_loop(ROUNDS);
		near("counting through a power of two", rdpmc(0) - (BIT(bit) - 5000), instructions);
	}
	set_period(0, 5000);
	known_loop(ROUNDS);
	near("wrapping at the top", rdpmc(0), instructions - 5000);
	check(measure(0, EVENT_INSTRUCTIONS | SELECT_USR | 2 << 24, true) < instructions,
	      "a counter mask counts fewer");
	wrmsr(select_msr(0), EVENT_INSTRUCTIONS | SELECT_OS | SELECT_EN);
	if (pmu.control) {
		wrmsr(pmu.control, 0);
		near("global control stops it", loop_between_readings(0), 0);
	}
}
