/*
 * Whether a set of reservations fits on one CPU. Each is a deferrable server: its budget is renewed at
 * every multiple of its period on one shared clock, and shorter periods run first.
 */
#ifndef VPMU_ADMISSION_H
#define VPMU_ADMISSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VPMU_MIN_BUDGET_NS UINT64_C(100000)
#define VPMU_MIN_PERIOD_NS UINT64_C(500000)
#define VPMU_MAX_PERIOD_NS UINT64_C(1000000000)
/* The most by which a server overruns its budget, with the cost of enforcing it. */
#define VPMU_OVERRUN_NS UINT64_C(100000)
/* The rest is the host's. */
#define VPMU_RESERVABLE_PERCENT 90

struct vpmu_reservation {
	uint64_t budget_ns, period_ns;
};

/* The SCHED_FIFO priority of a period: from 1 to 48, below the kernel's interrupt threads. */
int vpmu_reservation_priority(uint64_t period_ns);

/* True if each of the set gets its budget in every period, whatever the others do. */
bool vpmu_admissible(const struct vpmu_reservation *set, size_t count);

/* Lowers the last one's budget to the largest whole microsecond that fits, and returns it; 0 if none does. */
uint64_t vpmu_largest_budget(struct vpmu_reservation *set, size_t count);

#endif
