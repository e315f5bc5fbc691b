/* Deadlines equal periods, so a set fits exactly when its shares add up to no more than the CPU. */
#include <vpmu/admission.h>

#include "base/macros.h"

#define MOST_DEVICE_SHARE 0.25
#define ROUNDING 1e-9

/* Only a longer period is preempted. Each of the preemptor's fills evicts from it in proportion to its share.
 */
uint64_t vpmu_refill_ns(const struct vpmu_claim *set, size_t count, size_t index, double cache_lines)
{
	const struct vpmu_claim *preemptor = &set[index];
	double fills = MIN(preemptor->most, (double)preemptor->reservation.budget_ns / VPMU_MISS_NS),
	       held = 0;

	for (size_t i = 0; i < count; i++)
		if (set[i].reservation.period_ns > preemptor->reservation.period_ns)
			held = MAX(held, set[i].held);
	return cache_lines > 0 ? (uint64_t)(fills * MIN(held / cache_lines, 1) * VPMU_MISS_NS) : 0;
}

static double load_with(uint64_t switch_ns, const struct vpmu_claim *set, size_t count, double cache_lines)
{
	double load = 0;

	for (size_t i = 0; i < count; i++)
		load += (double)(set[i].reservation.budget_ns + vpmu_refill_ns(set, count, i, cache_lines) +
		                 switch_ns) /
		        (double)set[i].reservation.period_ns;
	return load;
}

double vpmu_load(const struct vpmu_claim *set, size_t count, double cache_lines)
{
	return load_with(VPMU_SWITCH_NS, set, count, cache_lines);
}

bool vpmu_admissible(const struct vpmu_claim *set, size_t count, double cache_lines)
{
	return load_with(0, set, count, cache_lines) * 100 <= VPMU_RESERVABLE_PERCENT + ROUNDING &&
	       vpmu_load(set, count, cache_lines) * 100 <= VPMU_REAL_TIME_PERCENT + ROUNDING;
}

uint64_t vpmu_largest_budget(struct vpmu_claim *set, size_t count, double cache_lines)
{
	struct vpmu_reservation *last = &set[count - 1].reservation;
	uint64_t fits = 0, too_much = last->budget_ns / NS_PER_US + 1;

	while (too_much - fits > 1) {
		uint64_t middle = (fits + too_much) / 2;

		last->budget_ns = middle * NS_PER_US;
		*(vpmu_admissible(set, count, cache_lines) ? &fits : &too_much) = middle;
	}
	last->budget_ns = fits * NS_PER_US < VPMU_MIN_BUDGET_NS ? 0 : fits * NS_PER_US;
	return last->budget_ns;
}

double vpmu_device_share(double load)
{
	double spare = MAX(VPMU_REAL_TIME_PERCENT / 100.0 - load, 0);

	return spare < MOST_DEVICE_SHARE * load ? spare / load : MOST_DEVICE_SHARE;
}
