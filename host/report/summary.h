/* Many rows, summed for each VCPU. */
#ifndef HOST_REPORT_SUMMARY_H
#define HOST_REPORT_SUMMARY_H

#include "host/report/timeline.h"
#include "host/row.h"

/* A sum over only those rows that had both of its parts. */
struct ratio {
	double top, bottom;
};

struct total {
	/* Counts and times are sums, and the rest is from the latest row. First, so that it is the key. */
	struct row row;
	struct ratio misses_per_instruction, misses_per_reference, instructions_per_cycle;
	struct ratio misses_per_ns, evicted_per_ns, budget_use, mean_occupancy;
	bool sums_vcpus;       /* so its VCPU number is a cache's */
	struct series *series; /* its occupancy, if the summary keeps a timeline */
	struct vpmu_curve observed;

	/* These are complete after summary_finish. */
	float curve[CURVE_POINTS];
	const struct total *evictor; /* if it lost lines: whoever else missed most in its cache */
	double evictor_share;        /* of all the others' misses there */
};

/* It starts out zeroed, but for the choices. */
struct summary {
	bool by_vm; /* sums each VM's VCPUs in each cache, and gives the cache's number as the VCPU's */
	bool keeps_timeline;

	bool recorded;         /* it covers a recording, and not the last moment */
	struct total **totals; /* in the order of their first rows */
	size_t count;
	struct timeline timeline;
	void *index;
};

/* A row_handler whose context is the summary. */
int summary_add(void *summary, const struct row *row, struct vpmu_error *error);
/* Call this after the last row. */
void summary_finish(struct summary *summary);
void summary_free(struct summary *summary);
/* NaN if nothing was measured. */
double ratio_value(struct ratio ratio);

#endif
