/*
 * Keeps a floor under one VCPU's occupancy. A line survives while fewer lines than the cache holds are used
 * after it. So the window that matters reaches back to when the VCPU began its latest pass over the floor's
 * worth of lines, and its neighbours may together use the rest of the cache within that window.
 */
#ifndef VPMU_FLOOR_H
#define VPMU_FLOOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lines that go unused for this long are no longer protected. */
#define VPMU_FLOOR_HORIZON_NS UINT64_C(500000000)
/* The most of a cache that floors may take together. */
#define VPMU_FLOOR_PERCENT 75

enum { VPMU_MARKS = 512 };

/* One user of a cache. It starts out zeroed. Amounts are in lines. */
struct vpmu_sharer {
	/* The caller's. Marks add to `held` until it is set again. */
	double floor, held, cache_lines;
	size_t cache;
	bool is_best_effort;

	bool is_throttled; /* the verdict */
	bool must_wait;

	/* Running totals, in a ring that vpmu_floor_mark fills. */
	struct vpmu_mark {
		uint64_t references, misses;
	} marks[VPMU_MARKS];
	double pace, top_pace; /* misses in a nanosecond */
	bool is_hitting;       /* now and then at least, in the latest round */
	double trust;          /* the share of the room that is given out, beyond the least */
	double most_held;      /* what its misses and references allow */
	/* Its misses since it last had its working set, and the most that getting one has lately taken. */
	double burst, need;
	uint64_t needed_ns;
};

/* The times of the marks. It starts out zeroed. */
struct vpmu_floor_clock {
	uint64_t times[VPMU_MARKS];
	size_t latest;
	uint64_t round_ns;
	bool is_new;
};

/*
 * Begins a round, in which each sharer must then be marked. Returns false if those that cannot be throttled
 * may leave their counts for a later one.
 */
bool vpmu_floor_tick(struct vpmu_floor_clock *clock, uint64_t now);
/* Adds what the sharer has counted since the round before, in which it ran for so long. */
void vpmu_floor_mark(const struct vpmu_floor_clock *clock, struct vpmu_sharer *sharer, struct vpmu_mark more,
                     uint64_t ran_ns);
/* Gives each sharer its verdict, and returns how soon the next round is due. */
uint64_t vpmu_floor_judge(const struct vpmu_floor_clock *clock, struct vpmu_sharer *const *sharers,
                          size_t count);

#endif
