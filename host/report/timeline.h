/* Values over a time of unknown length, in constant memory: when the buckets are full, they pair up. */
#ifndef HOST_REPORT_TIMELINE_H
#define HOST_REPORT_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>

enum { BUCKETS = 256 };

struct series {
	struct series *next;
	struct bucket {
		float mean;
		uint32_t count;
	} buckets[BUCKETS];
};

/* It starts out zeroed. Bucket i begins at start_ns + i * width_ns. */
struct timeline {
	int64_t start_ns, end_ns, width_ns;
	bool used[BUCKETS]; /* by any series */
	struct series *series;
};

/* The timeline owns it. NULL if memory ran out. */
struct series *timeline_open_series(struct timeline *timeline);
/* A time before the first that was added counts as that. */
void timeline_add(struct timeline *timeline, struct series *series, int64_t time_ns, double value);
void timeline_free(struct timeline *timeline);

#endif
