/* Estimates who holds how much of one shared cache, from everyone's references and misses. */
#ifndef VPMU_OCCUPANCY_H
#define VPMU_OCCUPANCY_H

#include <stdbool.h>
#include <stddef.h>
#include <vpmu/host.h>

/* How a cache chooses the line to evict. */
enum vpmu_policy {
	VPMU_POLICY_UNKNOWN, /* a compromise between the others */
	VPMU_POLICY_LRU,
	VPMU_POLICY_PLRU,
	VPMU_POLICY_RANDOM,
	VPMU_POLICY_SRRIP,
	VPMU_POLICIES
};

const char *vpmu_policy_name(enum vpmu_policy policy);
bool vpmu_policy_find(const char *name, enum vpmu_policy *policy);
/* The nearest to that of the host's last level. */
enum vpmu_policy vpmu_policy_of(const struct vpmu_host *host);

enum { VPMU_AGES = 8 };

/* One user of the cache. Amounts are in lines. It starts out zeroed. */
struct vpmu_tenant {
	/* The caller's, for each interval. References are negative if they were not counted. */
	double references, misses;
	bool is_measured; /* hardware says that it holds `measured` at the end of the interval */
	double measured;

	double held, held_before; /* the estimate, and the one before the interval */
	double lost;              /* to the others' misses, in the interval */

	/* The estimator's own. */
	double ages[VPMU_AGES]; /* its lines, from the safest to the next to go */
	double recent_references, recent_misses;
	double working_set, calm;
	struct vpmu_pace {
		double filled, hits, looping, spread, slope; /* in each step of an interval */
		double promoted, known; /* in the current step, and at the interval's end */
	} pace;
};

/*
 * Advances the estimates over one interval of any length, in time proportional to the count. Lines that
 * nobody holds are filled first. No estimate becomes negative, and their sum stays within the cache.
 */
void vpmu_occupancy_update(enum vpmu_policy policy, double cache_lines, struct vpmu_tenant *tenants,
                           size_t count);
/* Gives a tenant lines of unknown age. */
void vpmu_tenant_grant(struct vpmu_tenant *tenant, double lines);

enum { VPMU_CURVE_POINTS = 16 };

/* A miss-ratio curve in the making. It starts out zeroed. */
struct vpmu_curve {
	double references[VPMU_CURVE_POINTS], misses[VPMU_CURVE_POINTS];
};

/* Adds an interval in which the owner held, on average, `held` of the cache's lines. */
void vpmu_curve_observe(struct vpmu_curve *curve, double cache_lines, double held, double references,
                        double misses);
/*
 * ratios[i] is the share of references that missed while the owner held between i and i + 1 sixteenths of
 * the cache, or -1 where too few were seen. The others never rise with i.
 */
void vpmu_curve_read(const struct vpmu_curve *curve, float ratios[VPMU_CURVE_POINTS]);

#endif
