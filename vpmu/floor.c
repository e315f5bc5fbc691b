#include <vpmu/floor.h>

#include "base/macros.h"

#define MARK_NS (VPMU_FLOOR_HORIZON_NS / (VPMU_MARKS - 12))
#define SHORTEST_ROUND_NS (100 * NS_PER_US)
#define IDLE_ROUND_NS (4 * MARK_NS)
/* Of the cache: kept free for the host's fills, and for sets that fill unevenly. */
#define MARGIN (1.0 / 16)
/* Of the floor: a pass may fall this short, since inner caches hide some references. */
#define PASS (15.0 / 16)
/* A neighbour may fill this many times the room that is still free, so the greediest stops first. */
#define GREED 4
/* Of the room: a neighbour that fills less than this is evicting nobody, unless there are many. */
#define HARMLESS(sharers) (1.0 / (double)MAX(8, 2 * (sharers)))
/*
 * Sets fill unevenly, by an amount that depends on the guests' pages. So the room grows while the owner
 * misses less than this, and shrinks while it misses more. One limit is for an owner that misses whatever
 * others do, and the other for a lull in which nothing tests the room.
 */
#define TOLERATED_MISS_RATIO 0.005
#define TRUST_GAIN 4
#define LEAST_ROOM 0.5
#define MOST_ROOM 0.85

static size_t back(const struct vpmu_floor_clock *clock, size_t age)
{
	return (clock->latest + VPMU_MARKS - age) % VPMU_MARKS;
}

/* The latest mark is always the present. It is left behind once it is MARK_NS after the one before. */
void vpmu_floor_tick(struct vpmu_floor_clock *clock, uint64_t now)
{
	clock->is_new = clock->times[clock->latest] - clock->times[back(clock, 1)] >= MARK_NS;
	if (clock->is_new)
		clock->latest = back(clock, VPMU_MARKS - 1);
	clock->round_ns = now - clock->times[back(clock, clock->is_new)];
	clock->times[clock->latest] = now;
}

void vpmu_floor_mark(const struct vpmu_floor_clock *clock, struct vpmu_sharer *sharer, struct vpmu_mark more)
{
	struct vpmu_mark before = sharer->marks[back(clock, clock->is_new)];

	sharer->marks[clock->latest] =
		(struct vpmu_mark){ before.references + more.references, before.misses + more.misses };
	if (sharer->floor > 0) {
		double spared = TOLERATED_MISS_RATIO * (double)more.references - (double)more.misses;

		sharer->trust = MIN(MAX(sharer->trust + TRUST_GAIN * spared / sharer->floor, 0),
		                    MOST_ROOM - LEAST_ROOM);
	}
	sharer->pace = (double)more.misses / (double)MAX(clock->round_ns, 1);
	sharer->top_pace = MAX(sharer->top_pace, sharer->pace);
}

static struct vpmu_mark since(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *sharer,
                              size_t age)
{
	struct vpmu_mark now = sharer->marks[clock->latest], then = sharer->marks[back(clock, age)];

	return (struct vpmu_mark){ now.references - then.references, now.misses - then.misses };
}

/* The age of the mark at which the owner's latest pass began; 0 if it has made none within the horizon. */
static size_t window_of(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *owner)
{
	for (size_t age = 1; age < VPMU_MARKS; age++) {
		if ((double)since(clock, owner, age).references >= PASS * owner->floor)
			return age;
		if (clock->times[clock->latest] - clock->times[back(clock, age)] > VPMU_FLOOR_HORIZON_NS)
			break;
	}
	return 0;
}

/* The distinct lines that it has used: all that it filled, or those that it holds if it has hit as many. */
static double footprint(const struct vpmu_sharer *sharer, struct vpmu_mark used)
{
	return MAX((double)used.misses, MIN((double)used.references, sharer->held));
}

static uint64_t protect(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *owner,
                        struct vpmu_sharer *const *sharers, size_t count)
{
	size_t window = window_of(clock, owner);
	double room = owner->cache_lines * (1 - MARGIN) - owner->floor, taken = 0, pace = 0, nearest = room;

	if (!window)
		return IDLE_ROUND_NS;
	for (size_t i = 0; i < count; i++) {
		if (sharers[i] == owner || sharers[i]->cache != owner->cache)
			continue;
		double lines = footprint(sharers[i], since(clock, sharers[i], window));

		room -= sharers[i]->is_best_effort ? 0 : lines;
		taken += sharers[i]->is_best_effort ? lines : 0;
	}
	room *= LEAST_ROOM + owner->trust;
	/* Where those that cannot be throttled leave no room, throttling the rest would save nothing. */
	for (size_t i = 0; i < count && room > 0; i++) {
		struct vpmu_sharer *sharer = sharers[i];

		if (sharer == owner || sharer->cache != owner->cache || !sharer->is_best_effort)
			continue;
		double fills = (double)since(clock, sharer, window).misses;
		double more =
			MAX((GREED * (room - taken) - fills) / (GREED + 1), HARMLESS(count) * room - fills);
		bool is_filling = sharer->pace * (double)VPMU_FLOOR_HORIZON_NS > room;

		if (more <= 0 && (sharer->is_throttled || is_filling)) {
			sharer->must_wait = true;
		} else {
			pace += sharer->top_pace;
			nearest = MIN(nearest, MAX(more, (room - taken) / 2));
		}
	}
	return nearest < pace * (double)MARK_NS ? (uint64_t)MAX(nearest / pace, SHORTEST_ROUND_NS) : MARK_NS;
}

uint64_t vpmu_floor_judge(const struct vpmu_floor_clock *clock, struct vpmu_sharer *const *sharers,
                          size_t count)
{
	uint64_t due = IDLE_ROUND_NS;

	for (size_t i = 0; i < count; i++) {
		uint64_t next = sharers[i]->floor > 0 ? protect(clock, sharers[i], sharers, count) : due;

		due = MIN(due, next);
	}
	for (size_t i = 0; i < count; i++) {
		sharers[i]->is_throttled = sharers[i]->must_wait;
		sharers[i]->must_wait = false;
	}
	return due;
}
