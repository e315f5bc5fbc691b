#include "tests/unit/support/unit.h"

#include <vpmu/background.h>
#include <vpmu/timetable.h>

enum { MOST = 24, LINES = 65536, US = 1000, MS = 1000 * US };

static struct vpmu_claim claim(uint64_t budget_us, uint64_t period_us, double held)
{
	return (struct vpmu_claim){ { budget_us * US, period_us * US }, held, held };
}

static void admits_up_to_the_hosts_share_whatever_the_periods(void **state)
{
	/* Above the Liu-Layland bound of 78%, and no fixed priorities could serve it. */
	struct vpmu_claim set[] = { claim(3000, 10000, 0), claim(4200, 14000, 0), claim(5100, 17000, 0) };

	(void)state;
	assert_true(vpmu_admissible(set, 3, LINES));
	set[2].reservation.budget_ns = 9 * MS;
	assert_false(vpmu_admissible(set, 3, LINES));
	assert_int_equal(vpmu_largest_budget(set, 3, LINES), 5100 * US);
}

static void refills_count_against_a_preemptor(void **state)
{
	struct vpmu_claim set[] = { claim(20000, 40000, LINES / 2.0), claim(3000, 10000, LINES / 4.0) };

	(void)state;
	assert_int_equal(vpmu_refill_ns(set, 2, 0, LINES), 0);
	assert_int_equal(vpmu_refill_ns(set, 2, 1, LINES), LINES / 8 * VPMU_MISS_NS);
	assert_true(vpmu_admissible(set, 2, LINES));
	set[1].most = LINES;
	assert_false(vpmu_admissible(set, 2, LINES));
	set[0].held = 0;
	assert_true(vpmu_admissible(set, 2, LINES));
}

static void devices_leave_the_host_its_time(void **state)
{
	(void)state;
	for (int percent = 1; percent <= VPMU_REAL_TIME_PERCENT; percent++) {
		double load = percent / 100.0;

		assert_true(load * (1 + vpmu_device_share(load)) <= VPMU_REAL_TIME_PERCENT / 100.0 + 1e-9);
		assert_true(percent == VPMU_REAL_TIME_PERCENT || vpmu_device_share(load) > 0);
	}
}

/* Fills the CPU to the brim: the last to join takes the largest budget that fits. */
static size_t draw_full_set(struct vpmu_claim *set)
{
	size_t wanted = 1 + seeded_below(MOST), count = 0;

	while (count < wanted) {
		uint64_t period_us = 500 + seeded_below(BIT(9 + seeded_below(8)));
		uint64_t budget_us =
			count + 1 == wanted ? period_us : 100 + seeded_below(2 * period_us / wanted);

		set[count] = claim(MIN(budget_us, period_us), period_us, (double)seeded_below(LINES / 16));
		if (!vpmu_largest_budget(set, count + 1, LINES))
			break;
		count++;
	}
	return count;
}

struct simulated {
	struct vpmu_server server;
	uint64_t joins_ns, offered_ns, owed_ns;
};

/*
 * Servers join at any time. Each turn loses its first microseconds to the switch, and before it the
 * dispatcher takes as long again. Others may spend budget outside their slots. Returns the periods that fell
 * short.
 */
static unsigned simulate(const struct vpmu_claim *set, size_t count)
{
	struct simulated all[MOST] = { 0 };
	struct vpmu_server *present[MOST];
	size_t joined = 0;
	unsigned missed = 0;

	for (size_t i = 0; i < count; i++) {
		all[i].server.reservation = set[i].reservation;
		all[i].joins_ns = i ? all[i - 1].joins_ns + seeded_below(5 * MS) : 0;
	}
	for (uint64_t now = 0, until; now < 500 * MS; now = until) {
		for (; joined < count && all[joined].joins_ns <= now; joined++)
			present[joined] = &all[joined].server;
		for (struct simulated *it = all; it < all + joined; it++) {
			if (now < it->server.deadline_ns)
				continue;
			missed += it->offered_ns < it->owed_ns;
			vpmu_server_renew(&it->server, now, !it->server.deadline_ns);
			it->offered_ns = 0;
			it->owed_ns = it->server.left_ns;
		}
		struct simulated *owner =
			(struct simulated *)vpmu_timetable_next(present, joined, now, &until);
		struct simulated *sleeper = &all[seeded_below(joined)];

		until = joined < count ? MIN(until, all[joined].joins_ns) : until;
		if (!owner)
			continue;
		vpmu_server_pass(&owner->server, until - now);
		owner->offered_ns += until - now - MIN(until - now, VPMU_TURN_NS);
		if (sleeper != owner && !seeded_below(8))
			sleeper->offered_ns +=
				vpmu_server_charge(&sleeper->server, seeded_below(until - now));
		until += VPMU_TURN_NS;
	}
	return missed;
}

static void no_admitted_set_misses_a_budget(void **state)
{
	struct vpmu_claim set[MOST];

	(void)state;
	for (int round = 0; round < 1000; round++) {
		size_t count = draw_full_set(set);

		assert_true(count && vpmu_admissible(set, count, LINES));
		assert_int_equal(simulate(set, count), 0);
	}
}

static void the_simulation_notices_an_overload(void **state)
{
	struct vpmu_claim set[] = { claim(5000, 10000, 0), claim(3600, 7000, 0) };

	(void)state;
	assert_true(simulate(set, 2) > 0);
}

/* Of 100 rounds, those in which a VCPU with a fifth of the CPU is stopped. The host can win `most` from it.
 */
static unsigned rounds_yielded(double wanted, double most)
{
	struct vpmu_background vcpu = { 0 };
	unsigned rounds = 0;

	for (int round = 0; round < 100; round++) {
		double others = MIN(wanted, vcpu.must_yield ? 0.8 : most), rest = 0.8 - others;

		rounds += vcpu.must_yield;
		vpmu_background_judge(&vcpu, vcpu.must_yield ? (struct vpmu_usage){ 0, others, rest }
		                                             : (struct vpmu_usage){ rest, others, 0 });
	}
	return rounds;
}

static void background_stops_only_for_a_host_that_lacks_time(void **state)
{
	(void)state;
	assert_int_equal(rounds_yielded(1, 0.4), 98);
	assert_int_equal(rounds_yielded(1, 0.79), 0);
	assert_int_equal(rounds_yielded(0.05, 0.4), 0);
	assert_in_range(rounds_yielded(0.3, 0.4), 1, 5);
}

UNIT_MAIN(cmocka_unit_test(admits_up_to_the_hosts_share_whatever_the_periods),
          cmocka_unit_test(refills_count_against_a_preemptor),
          cmocka_unit_test(devices_leave_the_host_its_time),
          cmocka_unit_test(background_stops_only_for_a_host_that_lacks_time),
          cmocka_unit_test(no_admitted_set_misses_a_budget),
          cmocka_unit_test(the_simulation_notices_an_overload))
