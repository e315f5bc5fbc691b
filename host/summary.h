/* Many rows, summed for each VCPU. */
#ifndef HOST_SUMMARY_H
#define HOST_SUMMARY_H

#include "host/row.h"

/* A sum over only those rows that had both of its parts. */
struct ratio {
	double top, bottom;
};

struct total {
	/* Counts and the interval are sums, and the rest is from the latest row. */
	struct row row;
	struct ratio misses_per_instruction, misses_per_reference, misses_per_ns, mean_occupancy;
};

/* It starts out zeroed. */
struct summary {
	struct total **totals; /* guests in the order of their first rows */
	size_t count;
	void *index;
};

/* A row_handler whose context is the summary. */
int summary_add(void *summary, const struct row *row, struct vpmu_error *error);
void summary_free(struct summary *summary);
/* NaN if nothing was measured. */
double ratio_value(struct ratio ratio);

#endif
