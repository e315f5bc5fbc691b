/* What the estimator believes about each replacement policy. docs/occupancy.md has the method. */
#ifndef VPMU_OCCUPANCY_MODEL_H
#define VPMU_OCCUPANCY_MODEL_H

#include <vpmu/occupancy.h>

/* A line begins a step at some age, or has just been hit, or has just been brought in. */
enum { PROMOTED = VPMU_AGES, FILLED, ORIGINS };

/* The share of each origin's lines that ends the step at each age. The rest are evicted. */
struct moves {
	double shares[ORIGINS][VPMU_AGES];
};

struct model {
	const char *name;
	/*
	 * Fills in zeroed moves, given all tenants' lines as fractions of the cache. NULL for a policy to
	 * which age means nothing.
	 */
	void (*age)(const double lines[ORIGINS], struct moves *moves);
	double blindness; /* the share of evictions that take no notice of age */
	double reach;     /* the share of hits that renew a line */
	double looping;   /* the share of hits that fall on a tenant's oldest lines, as a loop's do */
	double memory;    /* the references, in cache sizes, over which a miss ratio is averaged */
};

extern const struct model vpmu_policy_models[VPMU_POLICIES];

#endif
