/* Estimates who holds how much of one shared cache, from everyone's misses. */
#ifndef VPMU_OCCUPANCY_H
#define VPMU_OCCUPANCY_H

#include <stddef.h>

/* One user of the cache. Amounts are in lines. */
struct vpmu_tenant {
	double misses; /* in the interval */
	double held;   /* the estimate */
};

/*
 * Advances the estimates over one interval of any length. Lines that nobody holds are filled first. No
 * estimate becomes negative, and their sum stays within the cache if it was before.
 */
void vpmu_occupancy_update(double cache_lines, struct vpmu_tenant *tenants, size_t count);

#endif
