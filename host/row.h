/* One VCPU over one interval: a row of a report. */
#ifndef HOST_ROW_H
#define HOST_ROW_H

#include "host/protocol.h"

/* A number that nobody measured. */
#define ABSENT (-1)

struct row {
	int64_t time_ns; /* the end of the interval, from the start of the recording */
	char vm[NAME_SIZE];
	int64_t vcpu;
	int64_t instructions, references, misses;
	int64_t occupancy, cache_bytes;
	int64_t interval_ns;
	int64_t unix_ns;            /* the end of the interval, by the calendar */
	char notes[2 * NOTES_SIZE]; /* words, with a space between them */
};

/* Returns 0 to go on. */
typedef int row_handler(void *context, const struct row *row, struct vpmu_error *error);

/* The row's misses over another of its counts, or NaN. */
double row_misses_per(const struct row *row, int64_t count);

/* Adds the words that the notes lack, as far as there is room. */
void notes_merge(char *notes, size_t size, const char *words);

/* Turns the accountant's running totals into rows. It is large, and starts out zeroed. */
struct sampler {
	uint64_t start_ns;
	const char *note; /* for the next interval's rows */
	unsigned latest;
	struct snapshot snapshots[2];
};

/* The first call only marks the start. Each later one gives the rows since the call before. */
int sampler_advance(struct sampler *sampler, int socket, row_handler *handle, void *context,
                    struct vpmu_error *error);
/* Call this after connecting to a new accountant, whose totals start from nothing. */
void sampler_restart(struct sampler *sampler);

#endif
