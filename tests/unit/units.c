#include "tests/unit/support/unit.h"

#include "base/units.h"

#define REFUSED UINT64_MAX

static void sizes_and_times_parse(void **state)
{
	static const struct {
		bool (*parse)(const char *text, uint64_t *value);
		const char *text;
		uint64_t value;
	} rows[] = {
		{ parse_size, "256M", 256 * MIB },
		{ parse_size, "1536k", 1536 * KIB },
		{ parse_size, "1.5GiB", 1536 * MIB },
		{ parse_size, "4096", 4096 },
		{ parse_size, "", REFUSED },
		{ parse_size, "-1M", REFUSED },
		{ parse_size, "1e3", REFUSED },
		{ parse_size, "99999999T", REFUSED },
		{ parse_time, "2ms", 2000000 },
		{ parse_time, "500us", 500000 },
		{ parse_time, "0.1s", 100000000 },
		{ parse_time, "10", REFUSED },
		{ parse_count, "64", 64 },
		{ parse_count, "6 4", REFUSED },
		{ parse_count, "99999999999999999999", REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		uint64_t value;

		assert_int_equal(rows[i].parse(rows[i].text, &value) ? value : REFUSED, rows[i].value);
	}
}

static void printed_times_parse_back(void **state)
{
	(void)state;
	for (int i = 0; i < 10000; i++) {
		uint64_t ns = seeded_below(100000) * (i % 2 ? 1000 : 1), back;

		assert_true(parse_time(format_time(ns).text, &back));
		assert_int_equal(back, ns);
	}
}

UNIT_MAIN(cmocka_unit_test(sizes_and_times_parse), cmocka_unit_test(printed_times_parse_back))
