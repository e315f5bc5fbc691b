#include "host/report/figures.h"

#include "base/macros.h"
#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define UNKNOWN "-"

static const struct {
	const char *heading;
	enum { TEXT, COUNT, DECIMAL, PERCENT, BYTES, NANOSECONDS } unit;
	bool always;
} figures[FIGURES] = {
	[FIGURE_VM] = { "VM", TEXT, true },
	[FIGURE_VCPU] = { "VCPU", COUNT, true },
	[FIGURE_OCCUPANCY] = { "OCCUPANCY", BYTES, true },
	[FIGURE_SHARE] = { "OF CACHE", PERCENT, true },
	[FIGURE_MEAN] = { "MEAN", BYTES, false },
	[FIGURE_MPKI] = { "MPKI", DECIMAL, true },
	[FIGURE_MISS_RATE] = { "MISS RATE", PERCENT, true },
	[FIGURE_IPC] = { "IPC", DECIMAL, false },
	[FIGURE_BANDWIDTH] = { "MISS B/S", BYTES, false },
	[FIGURE_BUDGET] = { "BUDGET", PERCENT, false },
	[FIGURE_DENIED] = { "DENIED", COUNT, false },
	[FIGURE_OVER_BUDGET] = { "HELD:BUDGET", NANOSECONDS, false },
	[FIGURE_FOR_FLOOR] = { "HELD:FLOOR", NANOSECONDS, false },
	[FIGURE_EVICTED] = { "LOST B/S", BYTES, false },
	[FIGURE_EVICTOR] = { "EVICTED BY", TEXT, false },
	[FIGURE_SOURCE] = { "SOURCE", TEXT, false },
	[FIGURE_NOTES] = { "NOTES", TEXT, false },
};

const char *figure_heading(enum figure figure)
{
	return figures[figure].heading;
}

bool figure_is_text(enum figure figure)
{
	return figures[figure].unit == TEXT;
}

static double known(int64_t count)
{
	return count == ABSENT ? NAN : (double)count;
}

double figure_value(enum figure figure, const struct total *total)
{
	const struct row *row = &total->row;

	switch (figure) {
	case FIGURE_VCPU:
		return known(row->vcpu);
	case FIGURE_OCCUPANCY:
		return known(row->occupancy);
	case FIGURE_SHARE:
		return row->cache_bytes > 0 ? known(row->occupancy) / known(row->cache_bytes) : NAN;
	case FIGURE_MEAN:
		return ratio_value(total->mean_occupancy);
	case FIGURE_MPKI:
		return 1000 * ratio_value(total->misses_per_instruction);
	case FIGURE_MISS_RATE:
		return ratio_value(total->misses_per_reference);
	case FIGURE_IPC:
		return ratio_value(total->instructions_per_cycle);
	case FIGURE_BANDWIDTH:
		return LINE_BYTES * NS_PER_S * ratio_value(total->misses_per_ns);
	case FIGURE_BUDGET:
		return ratio_value(total->budget_use);
	case FIGURE_DENIED:
		return known(row->denied_periods);
	case FIGURE_OVER_BUDGET:
		return known(row->throttled_budget_ns);
	case FIGURE_FOR_FLOOR:
		return known(row->throttled_cache_ns);
	case FIGURE_EVICTED:
		return NS_PER_S * ratio_value(total->evicted_per_ns);
	default:
		return NAN;
	}
}

static struct text describe_evictor(const struct total *total)
{
	char words[NAME_SIZE + 64] = UNKNOWN;

	if (total->evictor && total->evictor->sums_vcpus)
		snprintf(words, sizeof words, "%s %.0f%%", total->evictor->row.vm,
		         100 * total->evictor_share);
	else if (total->evictor)
		snprintf(words, sizeof words, "%s/%" PRId64 " %.0f%%", total->evictor->row.vm,
		         total->evictor->row.vcpu, 100 * total->evictor_share);
	return text_visible(words);
}

static struct text format_value(enum figure figure, double value)
{
	struct text text;

	if (isnan(value))
		sprintf(text.text, "%s", figure == FIGURE_OCCUPANCY ? "unavailable" : UNKNOWN);
	else if (figures[figure].unit == BYTES)
		sprintf(text.text, "%s", format_size((uint64_t)MIN(value, 0x1p63)).text);
	else if (figures[figure].unit == PERCENT)
		sprintf(text.text, "%.1f%%", 100 * value);
	else if (figures[figure].unit == NANOSECONDS)
		sprintf(text.text, value < NS_PER_S ? "%.1fms" : "%.2fs",
		        value / (double)(value < NS_PER_S ? NS_PER_MS : NS_PER_S));
	else
		sprintf(text.text, "%.*f", figures[figure].unit == COUNT ? 0 : 2, value);
	return text;
}

struct text figure_text(enum figure figure, const struct total *total)
{
	switch (figure) {
	case FIGURE_VM:
		return text_visible(total->row.vm);
	case FIGURE_EVICTOR:
		return describe_evictor(total);
	case FIGURE_SOURCE:
		return text_visible(*total->row.source ? total->row.source : UNKNOWN);
	case FIGURE_NOTES:
		return text_visible(*total->row.notes ? total->row.notes : UNKNOWN);
	default:
		return format_value(figure, figure_value(figure, total));
	}
}

int figure_width(enum figure figure, const struct summary *summary)
{
	int width = text_width(figures[figure].heading);
	bool shown = figures[figure].always;

	for (size_t i = 0; i < summary->count; i++) {
		struct text text = figure_text(figure, summary->totals[i]);

		shown |= strcmp(text.text, UNKNOWN) != 0;
		width = MAX(width, text_width(text.text));
	}
	return shown && (figure != FIGURE_MEAN || summary->recorded) ? width : 0;
}
