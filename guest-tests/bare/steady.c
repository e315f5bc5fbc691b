/* Counts a steady load with four events, for a host that takes its counters away. Counts never run backwards.
 */
#include "guest-tests/bare/runtime/pmu.h"

enum { STEPS = 100, ROUNDS = 300000 };

void guest_main(void)
{
	uint64_t last[4] = { 0 }, backwards = 0;

	pmu_find();
	const uint64_t events[] = { EVENT_INSTRUCTIONS, EVENT_BRANCHES, pmu.cycles, EVENT_BRANCH_MISSES };

	for (unsigned i = 0; i < COUNT_OF(last); i++)
		wrmsr(select_msr(i), events[i] | SELECT_USR | SELECT_EN);
	print("counting\n");
	for (unsigned step = 0; step < STEPS; step++) {
		in_user_mode(known_loop, ROUNDS);
		for (unsigned i = 0; i < COUNT_OF(last); i++) {
			uint64_t now = rdpmc(i);

			backwards += now < last[i];
			last[i] = now;
		}
	}
	print("%lu %lu %lu\n", last[0], last[1], backwards);
}
