/* For ever, counts ten million instructions on six of AMD's counters at once, and prints the counts. */
#include "guest-tests/bare/runtime/pmu.h"

enum { COUNTERS = 6 };

void guest_main(void)
{
	pmu_find();
	print("ready\n");
	for (unsigned i = 0; i < COUNTERS; i++)
		wrmsr(select_msr(i), EVENT_INSTRUCTIONS | SELECT_USR | SELECT_EN);
	for (;;) {
		for (unsigned i = 0; i < COUNTERS; i++)
			wrmsr(counter_msr(i), 0);
		in_user_mode(known_loop, 1000000);
		for (unsigned i = 0; i < COUNTERS; i++)
			print("%lu%s", rdmsr(counter_msr(i)), i + 1 < COUNTERS ? " " : "\n");
	}
}
