/* Whether a set of reservations fits on one CPU, which serves them by earliest deadline. */
#ifndef VPMU_ADMISSION_H
#define VPMU_ADMISSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VPMU_MIN_BUDGET_NS UINT64_C(100000)
#define VPMU_MIN_PERIOD_NS UINT64_C(500000)
#define VPMU_MAX_PERIOD_NS UINT64_C(1000000000)
/* Set aside in each period of each reservation, for switching to it and away. */
#define VPMU_SWITCH_NS UINT64_C(40000)
/* One line from memory. */
#define VPMU_MISS_NS 100
/* For budgets and refills; and for those with switches and device threads. The rest is the host's. */
#define VPMU_RESERVABLE_PERCENT 90
#define VPMU_REAL_TIME_PERCENT 94

struct vpmu_reservation {
	uint64_t budget_ns, period_ns;
};

struct vpmu_claim {
	struct vpmu_reservation reservation;
	/* The cache lines that it is seen to hold, and that it may come to hold. */
	double held, most;
};

/* The time that one period of set[index] can cost the reservation that it preempts, in refilling the cache.
 */
uint64_t vpmu_refill_ns(const struct vpmu_claim *set, size_t count, size_t index, double cache_lines);
/* The share of the CPU that the set needs, with refills and switches. */
double vpmu_load(const struct vpmu_claim *set, size_t count, double cache_lines);
/* True if each gets its budget in every period, whatever the others do, and the host keeps its share. */
bool vpmu_admissible(const struct vpmu_claim *set, size_t count, double cache_lines);
/* Lowers the last one's budget to the largest whole microsecond that fits, and returns it; 0 if none does. */
uint64_t vpmu_largest_budget(struct vpmu_claim *set, size_t count, double cache_lines);

/* What a guest's device threads may use in each period, as a share of its budget, on a CPU with that load. */
double vpmu_device_share(double load);

#endif
