/* Sizes and times, as users type and read them. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* "256M", "1.5g", "1536KiB" or a number of bytes. */
bool parse_size(const char *text, uint64_t *bytes);
/* "2ms", "500us", "0.5s" or "100ns"; the unit is required. */
bool parse_time(const char *text, uint64_t *ns);
/* Decimal digits alone. */
bool parse_count(const char *text, uint64_t *count);

/* Returned by value, so that a call can stand in a printf. */
struct amount {
	char text[24];
};

/* Three or four digits, such as "1.50M". */
struct amount format_size(uint64_t bytes);
/* Exact, in the largest unit that allows it. */
struct amount format_time(uint64_t ns);

#endif
