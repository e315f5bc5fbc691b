/* What the unit tests share. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macros.h"

/* The one argument, if any, names the case to run. */
#define UNIT_MAIN(...)                                                                                       \
	int main(int argc, char **argv)                                                                      \
	{                                                                                                    \
		const struct CMUnitTest cases[] = { __VA_ARGS__ };                                           \
		cmocka_set_test_filter(argc > 1 ? argv[1] : "*");                                            \
		return cmocka_run_group_tests(cases, NULL, NULL);                                            \
	}

/* The same numbers on every run. */
uint64_t seeded_random(void);
uint64_t seeded_below(uint64_t limit);

#endif
