#include "base/units.h"

#include "base/macros.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unit {
	const char *name;
	uint64_t factor;
};

static const struct unit sizes[] = {
	{ "T", GIB << 10 }, { "G", GIB },   { "M", MIB },         { "K", KIB },
	{ "B", 1 },         { "", 1 },      { "TB", GIB << 10 },  { "GB", GIB },
	{ "MB", MIB },      { "KB", KIB },  { "TiB", GIB << 10 }, { "GiB", GIB },
	{ "MiB", MIB },     { "KiB", KIB }, { NULL, 0 },
};

static const struct unit times[] = {
	{ "s", NS_PER_S }, { "ms", NS_PER_MS }, { "us", NS_PER_US },
	{ "ns", 1 },       { "µs", NS_PER_US }, { NULL, 0 },
};

static bool parse(const char *text, const struct unit *unit, uint64_t *result)
{
	size_t digits = strspn(text, "0123456789.");
	char *end;
	long double number = strtold(text, &end);

	if (!digits || end != text + digits)
		return false;
	end += strspn(end, " ");
	while (unit->name && strcasecmp(end, unit->name) != 0)
		unit++;
	number = number * (long double)unit->factor + 0.5L;
	if (!unit->name || number >= 0x1p63L)
		return false;
	*result = (uint64_t)number;
	return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	return parse(text, sizes, bytes);
}

bool parse_time(const char *text, uint64_t *ns)
{
	return parse(text, times, ns);
}

bool parse_count(const char *text, uint64_t *count)
{
	errno = 0;
	*count = strtoull(text, NULL, 10);
	return *text && !text[strspn(text, "0123456789")] && !errno;
}

struct amount format_size(uint64_t bytes)
{
	const struct unit *unit = sizes;
	struct amount amount;

	while (unit->factor > MAX(bytes, 1))
		unit++;
	double number = (double)bytes / (double)unit->factor;
	int decimals = bytes % unit->factor == 0 || number >= 100 ? 0 : number >= 10 ? 1 : 2;

	snprintf(amount.text, sizeof amount.text, "%.*f%s", decimals, number, unit->name);
	return amount;
}

struct amount format_time(uint64_t ns)
{
	const struct unit *unit = times;
	struct amount amount;

	while (ns % unit->factor)
		unit++;
	snprintf(amount.text, sizeof amount.text, "%" PRIu64 "%s", ns / unit->factor, unit->name);
	return amount;
}
