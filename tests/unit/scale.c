#include "tests/unit/support/unit.h"

#include "vpmu/sources/scale.h"

/* A turn is 4 ms in every 12, and readings come at random. The rate doubles halfway. */
static void turns_scale_to_the_whole_and_never_go_back(void **state)
{
	struct scaler scaler = { 0 };
	struct reading now = { 0 };
	uint64_t truth = 0, last = 0;

	(void)state;
	for (uint64_t us = 0; us < 2000000; us++) {
		uint64_t events = us < 1000000 ? 300 : 600;
		bool has_turn = us / 4000 % 3 == 2;

		truth += events;
		now = (struct reading){ now.count + has_turn * events, now.enabled + 1000,
			                now.running + has_turn * 1000 };
		if (seeded_below(3000) == 0) {
			assert_int_not_equal(scaler_advance(&scaler, now), QUALITY_LOST);
			assert_true(scaler.estimate >= last);
			last = scaler.estimate;
		}
	}
	assert_in_range(last, truth * 98 / 100, truth * 102 / 100);
}

static void only_a_full_share_is_exact_and_none_is_lost(void **state)
{
	struct scaler scaler = { 0 };

	(void)state;
	assert_int_equal(scaler_advance(&scaler, (struct reading){ 7, NS_PER_MS, NS_PER_MS }), QUALITY_EXACT);
	assert_int_equal(scaler_advance(&scaler, (struct reading){ 7, NS_PER_S, NS_PER_MS }), QUALITY_LOST);
	assert_int_equal(scaler.estimate, 7);
}

UNIT_MAIN(cmocka_unit_test(turns_scale_to_the_whole_and_never_go_back),
          cmocka_unit_test(only_a_full_share_is_exact_and_none_is_lost))
