#include <vpmu/floor.h>

#include "base/macros.h"

#include <vpmu/admission.h>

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
#define HARMLESS(sharers) (1.0 / (double)MAX(32, 8 * (sharers)))
/* Of the room: the most that is kept for refills that have yet to come. */
#define MOST_KEPT 0.75
/* A refill that is this near the largest of late is taken for the same working set. */
#define ALIKE (15.0 / 16)
/* A sharer has its working set once it hits this many times in a round, and this many times for each miss. */
#define SETTLED_HITS 256
#define HITS_PER_MISS 8
/*
 * Sets fill unevenly, by an amount that depends on the guests' pages. So the room grows while misses are
 * less than these shares of the owner's time and of its references, and shrinks while they are more. One
 * limit is for an owner that misses whatever others do, and the other for a lull in which nothing tests the
 * room.
 */
#define TOLERATED_STALL 0.02
#define TOLERATED_MISS_RATIO 0.01
#define TRUST_GAIN 4
#define LEAST_ROOM 0.5
#define MOST_ROOM 0.72

static size_t back(const struct vpmu_floor_clock *clock, size_t age)
{
	return (clock->latest + VPMU_MARKS - age) % VPMU_MARKS;
}

/* The latest mark is always the present. It is left behind once it is MARK_NS after the one before. */
static bool is_final(const struct vpmu_floor_clock *clock)
{
	return clock->times[clock->latest] - clock->times[back(clock, 1)] >= MARK_NS;
}

bool vpmu_floor_tick(struct vpmu_floor_clock *clock, uint64_t now)
{
	clock->is_new = is_final(clock);
	if (clock->is_new)
		clock->latest = back(clock, VPMU_MARKS - 1);
	clock->round_ns = now - clock->times[back(clock, clock->is_new)];
	clock->times[clock->latest] = now;
	return is_final(clock);
}

static void learn_trust(struct vpmu_sharer *owner, struct vpmu_mark more, uint64_t ran_ns)
{
	double tolerated = MIN(TOLERATED_STALL * (double)ran_ns / VPMU_MISS_NS,
	                       TOLERATED_MISS_RATIO * (double)more.references);
	double trust = owner->trust + TRUST_GAIN * (tolerated - (double)more.misses) / owner->floor;

	owner->trust = MIN(MAX(trust, 0), MOST_ROOM - LEAST_ROOM);
}

/* A streamer never settles, so it never has a need. */
static void learn_need(struct vpmu_sharer *sharer, struct vpmu_mark more, uint64_t now)
{
	sharer->burst += (double)more.misses;
	if (now - sharer->needed_ns > VPMU_FLOOR_HORIZON_NS)
		sharer->need = 0;
	if (more.references < MAX(SETTLED_HITS, HITS_PER_MISS * more.misses) + more.misses)
		return;
	if (sharer->burst < sharer->cache_lines / 2 && sharer->burst > sharer->need * ALIKE) {
		sharer->need = sharer->burst;
		sharer->needed_ns = now;
	}
	sharer->burst = 0;
}

void vpmu_floor_mark(const struct vpmu_floor_clock *clock, struct vpmu_sharer *sharer, struct vpmu_mark more,
                     uint64_t ran_ns)
{
	struct vpmu_mark before = sharer->marks[back(clock, clock->is_new)];

	sharer->marks[clock->latest] =
		(struct vpmu_mark){ before.references + more.references, before.misses + more.misses };
	if (sharer->floor > 0)
		learn_trust(sharer, more, ran_ns);
	sharer->held += (double)more.misses;
	sharer->most_held += (double)more.misses;
	if (clock->round_ns < VPMU_FLOOR_HORIZON_NS) /* or it is all that came before the first floor */
		learn_need(sharer, more, clock->times[clock->latest]);
	sharer->is_hitting = more.references > more.misses + more.misses / 16;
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

static bool is_neighbour(const struct vpmu_sharer *sharer, const struct vpmu_sharer *owner)
{
	return sharer != owner && sharer->cache == owner->cache;
}

/*
 * Once the neighbours have filled all that the floor leaves, each holds only what it has used meanwhile. The
 * account's estimate is too slow to see that.
 */
static void note_turnover(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *owner,
                          struct vpmu_sharer *const *sharers, size_t count)
{
	size_t too_young = 0, age = VPMU_MARKS;

	while (age - too_young > 1) {
		size_t middle = (too_young + age) / 2;
		double fills = 0;

		for (size_t i = 0; i < count; i++)
			if (is_neighbour(sharers[i], owner))
				fills += (double)since(clock, sharers[i], middle).misses;
		*(fills < owner->cache_lines - owner->floor ? &too_young : &age) = middle;
	}
	for (size_t i = 0; i < count && age < VPMU_MARKS; i++)
		if (is_neighbour(sharers[i], owner))
			sharers[i]->most_held =
				MIN(sharers[i]->most_held, (double)since(clock, sharers[i], age).references);
}

/* The distinct lines that it has used: all that it filled, or those that it holds if it has hit as many. */
static double footprint(const struct vpmu_sharer *sharer, struct vpmu_mark used)
{
	return MAX((double)used.misses, MIN((double)used.references, MIN(sharer->held, sharer->most_held)));
}

/* What one floor's best-effort neighbours may use within its window, and how that stands. */
struct room {
	double lines, taken;
	double kept; /* for those that have taken less than they need */
};

static struct room survey(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *owner,
                          struct vpmu_sharer *const *sharers, size_t count, size_t window)
{
	struct room room = { .lines = owner->cache_lines * (1 - MARGIN) - owner->floor };

	for (size_t i = 0; i < count; i++) {
		if (!is_neighbour(sharers[i], owner))
			continue;
		double lines = footprint(sharers[i], since(clock, sharers[i], window));

		if (sharers[i]->is_best_effort) {
			room.taken += lines;
			room.kept += MAX(sharers[i]->need - lines, 0);
		} else {
			room.lines -= lines;
		}
	}
	room.lines *= LEAST_ROOM + owner->trust;
	room.kept = MIN(room.kept, MOST_KEPT * room.lines);
	return room;
}

/*
 * How many more lines a neighbour may fill. A refill comes first, since many hits follow it. It may end in
 * the margin, and those hits do not stop it, since they may be on the lines that it has just filled.
 */
static double allowance(const struct room *room, const struct vpmu_sharer *sharer, struct vpmu_mark used,
                        size_t count)
{
	double fills = (double)used.misses, unused = room->lines - room->taken;
	double need = MIN(sharer->need, MOST_KEPT * room->lines) / ALIKE;
	double hit = sharer->is_hitting ? footprint(sharer, used) - fills : 0;
	double to_refill = MIN(need - fills, unused + MARGIN * room->lines + hit);
	double to_stream = MIN(unused - room->kept, (GREED * unused - fills) / (GREED + 1));

	return MAX(MAX(to_refill, to_stream), HARMLESS(count) * room->lines - fills);
}

/* Returns how soon a verdict can change. */
static uint64_t protect(const struct vpmu_floor_clock *clock, const struct vpmu_sharer *owner,
                        struct vpmu_sharer *const *sharers, size_t count)
{
	size_t window = window_of(clock, owner);

	if (!window)
		return IDLE_ROUND_NS;
	note_turnover(clock, owner, sharers, count);
	struct room room = survey(clock, owner, sharers, count, window);
	double pace = 0, nearest = room.lines;

	/* Where those that cannot be throttled leave no room, throttling the rest would save nothing. */
	for (size_t i = 0; i < count && room.lines > 0; i++) {
		struct vpmu_sharer *sharer = sharers[i];

		if (!is_neighbour(sharer, owner) || !sharer->is_best_effort)
			continue;
		double more = allowance(&room, sharer, since(clock, sharer, window), count);
		bool is_filling = sharer->pace * (double)VPMU_FLOOR_HORIZON_NS > room.lines;

		if (more <= 0 && (sharer->is_throttled || is_filling)) {
			sharer->must_wait = true;
		} else {
			pace += sharer->top_pace;
			nearest = MIN(nearest, MAX(more, (room.lines - room.taken - room.kept) / 2));
		}
	}
	return pace > 0 && nearest < pace * (double)MARK_NS ? (uint64_t)MAX(nearest / pace, SHORTEST_ROUND_NS)
	                                                    : MARK_NS;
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
