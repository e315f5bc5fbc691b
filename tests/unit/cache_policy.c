#include "tests/unit/support/unit.h"

#include "base/io.h"
#include "host/partition.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <vpmu/floor.h>
#include <vpmu/spread.h>

enum { LINES = 65536, FLOOR = LINES / 2, US = 1000, MS = 1000 * US };
enum { OWNER, STREAMER, FRIENDLY, ELSEWHERE, SHARERS };

/*
 * The owner passes over its floor every 10 ms, except in its pause. Streamers miss every 100 ns. The friendly
 * one is busy for 70 ms in every 110, and each time begins by filling its working set. It lasts a second.
 */
struct scene {
	uint64_t pause_begins_ns, pause_ends_ns, counted_from_ns;
	uint64_t friendly_lines;
};

struct outcome {
	uint64_t throttled_ns[SHARERS];
	uint64_t streamed, most_between_passes;
};

static struct vpmu_mark run_friendly(const struct scene *scene, uint64_t now, uint64_t ns, uint64_t *filled)
{
	if (now % (110 * MS) >= 70 * MS) {
		*filled = 0;
		return (struct vpmu_mark){ 0 };
	}
	uint64_t misses = MIN(ns / 100, scene->friendly_lines - *filled);

	*filled += misses;
	return (struct vpmu_mark){ misses + (ns - 100 * misses) / 20, misses };
}

static struct outcome run_floor(struct scene scene)
{
	static struct vpmu_sharer sharers[SHARERS];
	static struct vpmu_floor_clock clock;
	struct vpmu_sharer *all[SHARERS];
	struct outcome outcome = { 0 };
	uint64_t wait = 0, since_pass = 0, filled = 0;

	memset(&clock, 0, sizeof clock);
	for (size_t i = 0; i < SHARERS; i++) {
		sharers[i] = (struct vpmu_sharer){ .cache_lines = LINES,
			                           .cache = i == ELSEWHERE,
			                           .is_best_effort = i != OWNER };
		all[i] = &sharers[i];
	}
	sharers[OWNER].floor = FLOOR;
	for (uint64_t now = 0; now < 1000 * MS; now += wait) {
		bool passes = (now < scene.pause_begins_ns || now >= scene.pause_ends_ns) &&
		              now / (10 * MS) != (now - wait) / (10 * MS);
		uint64_t streamed = sharers[STREAMER].is_throttled ? 0 : wait / 100;
		struct vpmu_mark marks[SHARERS] = {
			[OWNER] = { passes ? FLOOR : 0, 0 },
			[STREAMER] = { streamed, streamed },
			[FRIENDLY] =
				run_friendly(&scene, now, sharers[FRIENDLY].is_throttled ? 0 : wait, &filled),
			[ELSEWHERE] = { wait / 100, wait / 100 },
		};

		vpmu_floor_tick(&clock, now);
		for (size_t i = 0; i < SHARERS; i++)
			vpmu_floor_mark(&clock, all[i], marks[i], wait);
		since_pass += streamed + marks[FRIENDLY].misses;
		if (now >= scene.counted_from_ns) {
			outcome.streamed += streamed;
			outcome.most_between_passes = MAX(outcome.most_between_passes, since_pass);
			for (size_t i = 0; i < SHARERS; i++)
				outcome.throttled_ns[i] += sharers[i].is_throttled ? wait : 0;
		}
		since_pass = passes ? 0 : since_pass;
		wait = vpmu_floor_judge(&clock, all, SHARERS);
	}
	return outcome;
}

/* The friendly one wakes at 550 ms, in the pause, long after the streamer has had its fill. */
static void only_the_evictor_is_throttled(void **state)
{
	(void)state;
	for (uint64_t lines = 0; lines <= LINES / 8; lines += LINES / 64) {
		struct outcome outcome = run_floor((struct scene){ 530 * MS, 590 * MS, 100 * MS, lines });
		uint64_t room = LINES - FLOOR - lines;

		assert_true(outcome.most_between_passes <= LINES - FLOOR);
		assert_true(outcome.streamed >= 84 * room / 3);
		assert_int_equal(outcome.throttled_ns[OWNER] + outcome.throttled_ns[FRIENDLY] +
		                         outcome.throttled_ns[ELSEWHERE],
		                 0);
	}
}

static void a_working_set_that_does_not_fit_is_throttled(void **state)
{
	(void)state;
	for (uint64_t lines = LINES / 4; lines <= LINES; lines += LINES / 8) {
		struct outcome outcome = run_floor((struct scene){ 530 * MS, 590 * MS, 100 * MS, lines });

		assert_true(outcome.most_between_passes <= LINES - FLOOR);
		assert_true(lines < LINES - FLOOR || outcome.throttled_ns[FRIENDLY] > 0);
	}
}

static void a_floor_outlasts_a_pause_but_not_the_horizon(void **state)
{
	struct scene pause = { 600 * MS, UINT64_MAX, 100 * MS };
	struct scene end = { 100 * MS, UINT64_MAX, 110 * MS + VPMU_FLOOR_HORIZON_NS };

	(void)state;
	assert_true(run_floor(pause).most_between_passes <= LINES - FLOOR);
	assert_int_equal(run_floor(end).throttled_ns[STREAMER], 0);
}

static void appetite_is_where_the_curve_flattens(void **state)
{
	float curve[VPMU_CURVE_POINTS];

	(void)state;
	for (int i = 0; i < VPMU_CURVE_POINTS; i++)
		curve[i] = i < 4 ? -1 : 0.9F;
	assert_float_equal(vpmu_appetite(curve, 100), 1, 0);
	assert_float_equal(vpmu_appetite(curve, 0.1), 0, 0);
	curve[8] = 0.01F;
	assert_float_equal(vpmu_appetite(curve, 100), 0.5, 1.0 / VPMU_CURVE_POINTS);
}

static void noisy_appetites_spread_and_then_stay(void **state)
{
	static const unsigned cpus[] = { 4, 4, 4 };

	(void)state;
	for (int trial = 0; trial < 200; trial++) {
		struct vpmu_migrant vcpus[8] = { 0 }, *all[8];
		size_t count = 2 + seeded_below(7);
		double wants[8], sums[3] = { 0 };
		unsigned late_changes = 0;

		for (size_t i = 0; i < count; i++) {
			all[i] = &vcpus[i];
			vcpus[i] = (struct vpmu_migrant){ .domains = 7, .is_confined = seeded_below(2) };
			wants[i] = 0.3 + (double)seeded_below(70) / 100;
		}
		for (int round = 0; round < 600; round++) {
			for (size_t i = 0; i < count; i++)
				vcpus[i].appetite = wants[i] + (double)seeded_below(60) / 1000;
			vpmu_spread(all, count, cpus);
			for (size_t i = 0; i < count; i++)
				late_changes += round >= 100 && vcpus[i].has_changed;
		}
		for (size_t i = 0; i < count; i++)
			sums[vcpus[i].domain] += wants[i];
		for (size_t i = 0; i < count; i++)
			assert_true(sums[vcpus[i].domain] - wants[i] <=
			            MIN(MIN(sums[0], sums[1]), sums[2]) + 0.5);
		assert_in_range(late_changes, 0, 2);
	}
}

static void put(const char *path, const char *text)
{
	make_parents(path, 0755);
	close(creat(path, 0644));
	assert_int_equal(write_text(path, text), 0);
}

/* The kernel would make the group's files itself. */
static void resctrl_keeps_whole_ways_from_best_effort(void **state)
{
	struct cache caches[] = { { .bytes = 22 * MIB, .id = 0 }, { .bytes = 22 * MIB, .id = 3 } };
	char text[64];

	(void)state;
	assert_false(partition_set("fs", caches, 2, (uint64_t[]){ MIB, 0 }));
	put("fs/info/L3/cbm_mask", "7ff\n");
	put("fs/info/L3/min_cbm_bits", "4\n");
	put("fs/vpmu-best-effort/schemata", "");
	put("fs/vpmu-best-effort/tasks", "");
	assert_true(partition_set("fs", caches, 2, (uint64_t[]){ 5 * MIB, 0 }));
	assert_string_equal(read_text("fs/vpmu-best-effort/schemata", text, sizeof text), "L3:0=ff;3=7ff\n");
	assert_true(partition_confine("fs", 42));
	assert_string_equal(read_text("fs/vpmu-best-effort/tasks", text, sizeof text), "42\n");
	unlink("fs/vpmu-best-effort/schemata");
	unlink("fs/vpmu-best-effort/tasks");
	assert_false(partition_set("fs", caches, 2, (uint64_t[]){ 0, 15 * MIB }));
	assert_int_equal(access("fs/vpmu-best-effort", F_OK), -1);
}

UNIT_MAIN(cmocka_unit_test(only_the_evictor_is_throttled),
          cmocka_unit_test(a_working_set_that_does_not_fit_is_throttled),
          cmocka_unit_test(a_floor_outlasts_a_pause_but_not_the_horizon),
          cmocka_unit_test(appetite_is_where_the_curve_flattens),
          cmocka_unit_test(noisy_appetites_spread_and_then_stay),
          cmocka_unit_test(resctrl_keeps_whole_ways_from_best_effort))
