/* The ways in which a model can count an event. */
#ifndef VPMU_WAYS_H
#define VPMU_WAYS_H

#include "vpmu/engine.h"

enum { MAX_WAYS = 18 };

struct way {
	unsigned counter;
	struct claim claims[CLAIMS];
};

/* Returns their number. Fixed counters come first. */
size_t find_ways(const struct vpmu_request *request, struct way ways[MAX_WAYS]);

#endif
