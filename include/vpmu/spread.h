/* Spreads cache-hungry VCPUs over cache domains. The rest are left to the kernel's load balancer. */
#ifndef VPMU_SPREAD_H
#define VPMU_SPREAD_H

#include <stdint.h>
#include <vpmu/occupancy.h>

enum { VPMU_MAX_DOMAINS = 64 };

/* It starts out zeroed. */
struct vpmu_migrant {
	/* The caller's. */
	double appetite;
	uint64_t domains; /* a bit for each that it may be moved to; 0 if it must stay */
	size_t domain;    /* where it is; once confined, ours to change */

	bool is_confined;
	bool has_changed; /* in this round */

	unsigned calm_rounds, restless_rounds, rest;
};

/*
 * The share of a cache at which a miss-ratio curve flattens out; all of it if it has not been seen to.
 * `turnover` is how many times a second the VCPU's references could cover the cache.
 */
double vpmu_appetite(const float curve[VPMU_CURVE_POINTS], double turnover);

/* One round. It confines VCPUs that have become hungry, frees those that no longer are, and moves at most
 * one. */
void vpmu_spread(struct vpmu_migrant *const *vcpus, size_t count, const unsigned *cpus_in_domain);

#endif
