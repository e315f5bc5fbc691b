#include "tests/unit/support/unit.h"

#include <vpmu/occupancy.h>

enum { LINES = 65536, TENANTS = 5 };

static void shares_settle_at_the_miss_shares(void **state)
{
	struct vpmu_tenant tenants[] = { { .misses = 3000 }, { .misses = 1000, .held = LINES } };

	(void)state;
	for (int i = 0; i < 1000; i++)
		vpmu_occupancy_update(LINES, tenants, 2);
	assert_float_equal(tenants[0].held, 0.75 * LINES, 1);
}

static void estimates_stay_within_the_cache(void **state)
{
	struct vpmu_tenant tenants[TENANTS] = { 0 };

	(void)state;
	for (int round = 0; round < 10000; round++) {
		double sum = 0;

		for (int i = 0; i < TENANTS; i++)
			tenants[i].misses = (double)seeded_below(BIT(seeded_below(24)));
		vpmu_occupancy_update(LINES, tenants, TENANTS);
		for (int i = 0; i < TENANTS; i++) {
			assert_true(tenants[i].held >= 0);
			sum += tenants[i].held;
		}
		assert_true(sum <= LINES + 1e-3);
	}
}

UNIT_MAIN(cmocka_unit_test(shares_settle_at_the_miss_shares),
          cmocka_unit_test(estimates_stay_within_the_cache))
