/* Estimates a count from the turns that its event has had on a counter. */
#ifndef VPMU_SOURCES_SCALE_H
#define VPMU_SOURCES_SCALE_H

#include <stdint.h>

/* What a perf event reads as: its count, and the nanoseconds for which it has wanted and had a counter. */
struct reading {
	uint64_t count, enabled, running;
};

/* It starts out zeroed. */
struct scaler {
	struct reading last;
	uint64_t estimate;
	uint64_t unseen_ns;             /* not yet made up for, for want of a rate */
	uint64_t idle_ns;               /* since its last turn */
	double recent_count, recent_ns; /* the rate */
};

enum quality { QUALITY_EXACT, QUALITY_SCALED, QUALITY_LOST };

/* Adds what has happened since the last reading to the estimate, and says how good that part is. */
enum quality scaler_advance(struct scaler *scaler, struct reading now);

#endif
