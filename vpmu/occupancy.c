#include <vpmu/occupancy.h>

#include <math.h>

/*
 * Each miss brings in one line and evicts one at random, so with m of M misses a tenant's lines follow
 * dE/dM = m/M - E/C. The exact solution relaxes towards C*m/M, and stays stable when M is far above C.
 */
void vpmu_occupancy_update(double cache_lines, struct vpmu_tenant *tenants, size_t count)
{
	double misses = 0, held = 0;

	for (size_t i = 0; i < count; i++) {
		misses += tenants[i].misses;
		held += tenants[i].held;
	}
	if (misses <= 0)
		return;
	double filled = fmin(misses, fmax(cache_lines - held, 0));
	double kept = exp(-(misses - filled) / cache_lines);

	for (size_t i = 0; i < count; i++) {
		double share = tenants[i].misses / misses;

		tenants[i].held =
			(tenants[i].held + share * filled) * kept + share * cache_lines * (1 - kept);
	}
}
