/* Miss-ratio curves, from the occupancies that a VCPU passes through as its neighbours come and go. */
#include <vpmu/occupancy.h>

#include "base/macros.h"

/*
 * A curve must follow a change of phase. The point at which its owner stands forgets over so many cachefuls
 * of references, and every point over so many of misses, so a VCPU that is left in peace keeps its curve.
 */
#define POINT_MEMORY 8
#define CURVE_MEMORY 64
/* Fewer references than this give a ratio that is mostly noise. */
#define FEWEST_REFERENCES 256
/* Added to what decays, to keep it clear of denormal numbers, which are slow. */
#define TRACE 1e-30

void vpmu_curve_observe(struct vpmu_curve *curve, double cache_lines, double held, double references,
                        double misses)
{
	if (references <= 0)
		return;
	int point = (int)MIN(held / cache_lines * VPMU_CURVE_POINTS, VPMU_CURVE_POINTS - 1);
	double all_kept = CURVE_MEMORY * cache_lines / (CURVE_MEMORY * cache_lines + misses);
	double kept = POINT_MEMORY * cache_lines / (POINT_MEMORY * cache_lines + references);

	for (int i = 0; i < VPMU_CURVE_POINTS; i++) {
		curve->references[i] = curve->references[i] * all_kept + TRACE;
		curve->misses[i] = curve->misses[i] * all_kept + TRACE;
	}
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
