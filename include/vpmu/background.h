/*
 * Whether a VCPU past its budget is living on idle time. SCHED_IDLE yields only within its own session or
 * control group, and takes a whole group's share from any other. Such a VCPU must be stopped instead.
 */
#ifndef VPMU_BACKGROUND_H
#define VPMU_BACKGROUND_H

#include <stdbool.h>

/* It starts out zeroed. */
struct vpmu_background {
	bool must_yield; /* the verdict */
	bool is_suspect, is_trial;
	unsigned rest;
};

/* Shares of one CPU over a round. */
struct vpmu_usage {
	double extra;  /* this VCPU's, beyond its budget */
	double others; /* not any reserved VCPU's */
	double idle;
};

/*
 * One round. Returns whether the next needs to know the idle time, which may otherwise be counted as the
 * others'.
 */
bool vpmu_background_judge(struct vpmu_background *vcpu, struct vpmu_usage usage);

#endif
