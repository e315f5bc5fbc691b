/* The estimator, the policy table and the miss-ratio curves. */
#include "tests/unit/support/unit.h"

#include <vpmu/occupancy.h>

enum { LINES = 65536, TENANTS = 5 };

#define FOR_EACH_POLICY(policy) for (enum vpmu_policy policy = 0; policy < VPMU_POLICIES; policy++)

static void repeat(enum vpmu_policy policy, struct vpmu_tenant *tenants, size_t count, int intervals)
{
	while (intervals--)
		vpmu_occupancy_update(policy, LINES, tenants, count);
}

static void streams_settle_at_their_miss_shares_whatever_the_interval(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		for (uint64_t misses = 10; misses < BIT(50); misses *= 30) {
			struct vpmu_tenant tenants[] = { { .references = 3. * misses, .misses = 3. * misses },
				                         { .references = misses, .misses = misses } };

			vpmu_tenant_grant(&tenants[1], LINES);
			repeat(policy, tenants, 2, 5 + 3 * LINES / misses);
			assert_float_equal(tenants[0].held, 0.75 * LINES, 0.001 * LINES);
		}
	}
}

static void one_long_interval_evicts_all_of_an_idle_tenant(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		struct vpmu_tenant tenants[] = { { .references = 1e7, .misses = LINES },
			                         { .references = 0 } };

		repeat(policy, tenants, 2, 1);
		tenants[0].references = tenants[0].misses = 0;
		tenants[1].references = tenants[1].misses = 100 * LINES;
		repeat(policy, tenants, 2, 1);
		assert_float_equal(tenants[0].held, 0, 1);
		assert_float_equal(tenants[1].held, LINES, 1);
	}
}

static void free_lines_are_filled_first(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		struct vpmu_tenant tenants[] = { { .references = 9000, .misses = 3000 },
			                         { .references = -1, .misses = 1000 } };

		repeat(policy, tenants, 2, 10);
		assert_float_equal(tenants[0].held, 30000, 0.01);
		assert_float_equal(tenants[1].held, 10000, 0.01);
		assert_float_equal(tenants[0].lost, 0, 0.01);
	}
}

static void nothing_moves_without_misses(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		struct vpmu_tenant tenants[] = { { .references = 1e6 },
			                         { .references = 0 },
			                         { .references = -1 } };

		for (int i = 0; i < 3; i++)
			vpmu_tenant_grant(&tenants[i], LINES / 3.);
		repeat(policy, tenants, 3, 100);
		for (int i = 0; i < 3; i++)
			assert_float_equal(tenants[i].held, LINES / 3., 0.01);
	}
}

static void a_stream_evicts_an_idle_tenant_and_spares_a_loop(void **state)
{
	struct vpmu_tenant tenants[] = { { .references = 1e5 },
		                         { .references = 0 },
		                         { .references = 4000, .misses = 4000 } };
	double lost = 0;

	(void)state;
	vpmu_tenant_grant(&tenants[0], LINES / 4.);
	vpmu_tenant_grant(&tenants[1], LINES / 4.);
	for (int i = 0; i < 1000; i++) {
		repeat(VPMU_POLICY_LRU, tenants, 3, 1);
		lost += tenants[1].lost;
	}
	assert_float_equal(tenants[0].held, LINES / 4, 0.02 * LINES);
	assert_float_equal(tenants[1].held, 0, 1);
	assert_float_equal(lost, LINES / 4, 1);
}

/* In intervals this long, a burst of misses is all that shows of a working set being loaded. */
static void a_loop_s_size_is_learnt_from_its_bursts(void **state)
{
	struct vpmu_tenant tenants[] = { { .references = 1e7 }, { .references = 1e6, .misses = 1e6 } };

	(void)state;
	for (int i = 0; i < 40; i++) {
		tenants[0].misses = i % 10 ? 100 : LINES / 4.;
		repeat(VPMU_POLICY_LRU, tenants, 2, 1);
		if (i % 10)
			assert_float_equal(tenants[0].held, LINES / 4, 0.02 * LINES);
	}
}

static void a_measured_tenant_displaces_the_estimates(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		struct vpmu_tenant tenants[] = { { .is_measured = true, .measured = 0.75 * LINES },
			                         { .references = 1e5, .misses = 1e5 } };

		repeat(policy, tenants, 2, 3);
		assert_float_equal(tenants[0].held, 0.75 * LINES, 0.01);
		assert_float_equal(tenants[1].held, 0.25 * LINES, 0.01);
	}
}

static double any_count(void)
{
	return (double)seeded_below(BIT(seeded_below(seeded_below(8) ? 20 : 63)));
}

static void estimates_stay_within_the_cache(void **state)
{
	(void)state;
	FOR_EACH_POLICY(policy)
	{
		struct vpmu_tenant tenants[TENANTS] = { 0 };

		for (int round = 0; round < 10000; round++) {
			double sum = 0;

			for (int i = 0; i < TENANTS; i++) {
				tenants[i].misses = any_count();
				tenants[i].references = seeded_below(5) ? any_count() : -1;
				tenants[i].is_measured = !seeded_below(30);
				tenants[i].measured = any_count();
			}
			repeat(policy, tenants, TENANTS, 1);
			for (int i = 0; i < TENANTS; i++) {
				assert_true(tenants[i].held >= 0 && tenants[i].lost >= 0);
				sum += tenants[i].held;
			}
			assert_true(sum <= LINES + 1e-6);
		}
	}
}

static void hosts_get_their_family_s_policy(void **state)
{
	static const struct {
		enum vpmu_family family;
		uint32_t signature;
		const char *policy;
	} rows[] = {
		{ VPMU_FAMILY_INTEL, 0x106a5, "plru" },    /* Nehalem */
		{ VPMU_FAMILY_INTEL, 0x306f2, "srrip" },   /* Haswell server */
		{ VPMU_FAMILY_INTEL, 0x806f8, "unknown" }, /* Sapphire Rapids */
		{ VPMU_FAMILY_ZEN, 0xa00f11, "lru" },      /* Milan */
		{ VPMU_FAMILY_ZEN, 0xf00f00, "unknown" },  /* not made yet */
		{ VPMU_FAMILY_NONE, 0x106a5, "unknown" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct vpmu_host host = { .family = rows[i].family, .signature = rows[i].signature };

		assert_string_equal(vpmu_policy_name(vpmu_policy_of(&host)), rows[i].policy);
	}
}

static void a_curve_has_what_was_seen_and_never_rises(void **state)
{
	struct vpmu_curve curve = { 0 };
	float ratios[VPMU_CURVE_POINTS];

	(void)state;
	vpmu_curve_observe(&curve, LINES, 0, 1000, 900);
	vpmu_curve_observe(&curve, LINES, 0.26 * LINES, 1000, 200);
	vpmu_curve_observe(&curve, LINES, 0.4 * LINES, 3, 3);
	vpmu_curve_observe(&curve, LINES, 0.51 * LINES, 3000, 1800);
	vpmu_curve_observe(&curve, LINES, LINES, 1000, 0);
	vpmu_curve_read(&curve, ratios);
	for (int i = 0; i < VPMU_CURVE_POINTS; i++)
		assert_float_equal(ratios[i],
		                   (i == 0             ? 0.9
		                    : i == 4 || i == 8 ? 0.5
		                    : i == 15          ? 0
		                                       : -1),
		                   1e-3);
}

static void a_curve_follows_a_change_of_phase(void **state)
{
	struct vpmu_curve curve = { 0 };
	float ratios[VPMU_CURVE_POINTS];

	(void)state;
	vpmu_curve_observe(&curve, LINES, LINES, LINES, 0);
	for (int i = 0; i < 550; i++)
		vpmu_curve_observe(&curve, LINES, 0, LINES, i < 500 ? LINES : 0);
	vpmu_curve_read(&curve, ratios);
	assert_float_equal(ratios[0], 0, 0.01);
	assert_true(ratios[VPMU_CURVE_POINTS - 1] < 0);
}

UNIT_MAIN(cmocka_unit_test(streams_settle_at_their_miss_shares_whatever_the_interval),
          cmocka_unit_test(one_long_interval_evicts_all_of_an_idle_tenant),
          cmocka_unit_test(free_lines_are_filled_first), cmocka_unit_test(nothing_moves_without_misses),
          cmocka_unit_test(a_stream_evicts_an_idle_tenant_and_spares_a_loop),
          cmocka_unit_test(a_loop_s_size_is_learnt_from_its_bursts),
          cmocka_unit_test(a_measured_tenant_displaces_the_estimates),
          cmocka_unit_test(estimates_stay_within_the_cache),
          cmocka_unit_test(hosts_get_their_family_s_policy),
          cmocka_unit_test(a_curve_has_what_was_seen_and_never_rises),
          cmocka_unit_test(a_curve_follows_a_change_of_phase))
