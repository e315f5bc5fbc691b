/* Miss-ratio curves, from the occupancies that a VCPU passes through as its neighbours come and go. */
#include <vpmu/occupancy.h>

#include "base/macros.h"

/* A point forgets its past over this many cache sizes of references, so it follows a change of phase. */
#define MEMORY 8
/* Fewer references than this give a ratio that is mostly noise. */
#define FEWEST_REFERENCES 256

void vpmu_curve_observe(struct vpmu_curve *curve, double cache_lines, double held, double references,
                        double misses)
{
	if (references <= 0)
		return;
	int point = (int)MIN(held / cache_lines * VPMU_CURVE_POINTS, VPMU_CURVE_POINTS - 1);
	double kept = MEMORY * cache_lines / (MEMORY * cache_lines + references);

	curve->references[point] = curve->references[point] * kept + references;
	curve->misses[point] = curve->misses[point] * kept + MIN(misses, references);
}

/* More cache never causes more misses, so neighbouring points that say otherwise are pooled. */
void vpmu_curve_read(const struct vpmu_curve *curve, float ratios[VPMU_CURVE_POINTS])
{
	struct pool {
		double references, misses;
		int first;
	} pools[VPMU_CURVE_POINTS];
	int count = 0;

	for (int point = 0; point < VPMU_CURVE_POINTS; point++) {
		struct pool pool = { curve->references[point], curve->misses[point], point };

		if (pool.references < FEWEST_REFERENCES)
			continue;
		for (; count &&
		       pools[count - 1].misses / pools[count - 1].references < pool.misses / pool.references;
		     count--)
			pool = (struct pool){ pool.references + pools[count - 1].references,
				              pool.misses + pools[count - 1].misses, pools[count - 1].first };
		pools[count++] = pool;
	}
	for (int point = VPMU_CURVE_POINTS; point--;) {
		bool known = count && curve->references[point] >= FEWEST_REFERENCES;

		ratios[point] = known ? (float)(pools[count - 1].misses / pools[count - 1].references) : -1;
		count -= known && pools[count - 1].first == point;
	}
}
