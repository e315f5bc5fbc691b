#include "host/report/summary.h"

#include "base/macros.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOTALS = 50000 };

static const size_t summed[] = {
	offsetof(struct row, instructions),
	offsetof(struct row, references),
	offsetof(struct row, misses),
	offsetof(struct row, cycles),
	offsetof(struct row, evicted),
	offsetof(struct row, budget_ns),
	offsetof(struct row, used_ns),
	offsetof(struct row, denied_periods),
	offsetof(struct row, throttled_budget_ns),
	offsetof(struct row, throttled_cache_ns),
	offsetof(struct row, interval_ns),
};

static int64_t *count_at(struct row *row, size_t offset)
{
	return (int64_t *)((char *)row + offset);
}

static struct total *add_total(struct summary *summary, const struct row *row)
{
	struct total **totals = reallocarray(summary->totals, summary->count + 1, sizeof(struct total *));
	struct total *total = totals ? calloc(1, sizeof *total) : NULL;

	if (totals)
		summary->totals = totals;
	if (!total)
		return NULL;
	total->row = *row;
	total->row.occupancy = ABSENT;
	total->row.curve = NULL;
	total->sums_vcpus = summary->by_vm;
	for (size_t i = 0; i < COUNT_OF(summed); i++)
		*count_at(&total->row, summed[i]) = ABSENT;
	if (!tsearch(total, &summary->index, row_compare_owners)) {
		free(total);
		return NULL;
	}
	return totals[summary->count++] = total;
}

static void add_count(int64_t *sum, int64_t count)
{
	if (count != ABSENT && __builtin_add_overflow(*sum == ABSENT ? 0 : *sum, count, sum))
		*sum = INT64_MAX;
}

static void add_ratio(struct ratio *ratio, int64_t top, int64_t bottom)
{
	if (top != ABSENT && bottom != ABSENT) {
		ratio->top += (double)top;
		ratio->bottom += (double)bottom;
	}
}

/* The accountant sees every update, so its curve is better than one made from rows. */
static void add_to_curve(struct total *total, const struct row *row)
{
	if (row->curve) {
		memcpy(total->curve, row->curve, sizeof total->curve);
		total->row.curve = total->curve;
	} else if (row->occupancy != ABSENT && row->misses != ABSENT && row->cache_bytes > 0) {
		int64_t before = total->row.occupancy == ABSENT ? row->occupancy : total->row.occupancy;

		vpmu_curve_observe(&total->observed, (double)row->cache_bytes / LINE_BYTES,
		                   ((double)before + (double)row->occupancy) / 2 / LINE_BYTES,
		                   (double)row->references, (double)row->misses);
	}
}

static void add_row(struct total *total, struct row *row)
{
	add_to_curve(total, row);
	for (size_t i = 0; i < COUNT_OF(summed); i++)
		add_count(count_at(&total->row, summed[i]), *count_at(row, summed[i]));
	add_ratio(&total->misses_per_instruction, row->misses, row->instructions);
	add_ratio(&total->misses_per_reference, row->misses, row->references);
	add_ratio(&total->instructions_per_cycle, row->instructions, row->cycles);
	add_ratio(&total->misses_per_ns, row->misses, row->interval_ns);
	add_ratio(&total->evicted_per_ns, row->evicted, row->interval_ns);
	add_ratio(&total->budget_use, row->used_ns, row->budget_ns);
	add_ratio(&total->mean_occupancy, row->occupancy, 1);
	notes_merge(total->row.notes, sizeof total->row.notes, row->notes);
	if (row->time_ns >= total->row.time_ns) {
		total->row.time_ns = row->time_ns;
		total->row.unix_ns = row->unix_ns;
		total->row.occupancy = row->occupancy;
		total->row.cache = row->cache;
		total->row.cache_bytes = row->cache_bytes;
		memcpy(total->row.source, row->source, SOURCE_SIZE);
	}
}

int summary_add(void *context, const struct row *given, struct vpmu_error *error)
{
	struct summary *summary = context;
	struct row row = *given;

	if (summary->by_vm)
		row.vcpu = MAX(row.cache, 0);
	struct total **found = tfind(&row, &summary->index, row_compare_owners);

	if (!found && summary->count == MAX_TOTALS)
		return vpmu_fail(error, "the report has more than %d VCPUs; split it", MAX_TOTALS);
	struct total *total = found ? *found : add_total(summary, &row);

	if (total && summary->keeps_timeline && !total->series)
		total->series = timeline_open_series(&summary->timeline);
	if (!total || (summary->keeps_timeline && !total->series))
		return vpmu_fail(error, "no memory for the report; free some");
	if (found && summary->by_vm &&
	    row.time_ns == total->row.time_ns) { /* a sibling, in the same interval */
		add_count(&row.occupancy, total->row.occupancy);
		row.interval_ns = 0;
	}
	if (total->series && row.occupancy != ABSENT)
		timeline_add(&summary->timeline, total->series, row.time_ns, (double)row.occupancy);
	add_row(total, &row);
	return 0;
}

static double misses_of(const struct total *total)
{
	return total ? (double)MAX(total->row.misses, 0) : 0;
}

static size_t cache_of(const struct total *total)
{
	return (size_t)MIN(MAX(total->row.cache, 0), MAX_CACHES - 1);
}

/* Every miss evicts one line, so each of the others is to blame in proportion to its misses. */
static void find_evictors(struct summary *summary)
{
	struct rivals {
		const struct total *first, *second;
		double misses;
	} caches[MAX_CACHES] = { 0 };

	for (size_t i = 0; i < summary->count; i++) {
		const struct total *total = summary->totals[i];
		struct rivals *rivals = &caches[cache_of(total)];

		rivals->misses += misses_of(total);
		if (misses_of(total) > misses_of(rivals->first)) {
			rivals->second = rivals->first;
			rivals->first = total;
		} else if (misses_of(total) > misses_of(rivals->second)) {
			rivals->second = total;
		}
	}
	for (size_t i = 0; i < summary->count; i++) {
		struct total *total = summary->totals[i];
		const struct rivals *rivals = &caches[cache_of(total)];

		if (total->row.evicted >= LINE_BYTES)
			total->evictor = total == rivals->first ? rivals->second : rivals->first;
		if (total->evictor)
			total->evictor_share =
				misses_of(total->evictor) /
				MAX(rivals->misses - misses_of(total), misses_of(total->evictor));
	}
}

void summary_finish(struct summary *summary)
{
	for (size_t i = 0; i < summary->count; i++)
		if (!summary->totals[i]->row.curve)
			vpmu_curve_read(&summary->totals[i]->observed, summary->totals[i]->curve);
	find_evictors(summary);
}

void summary_free(struct summary *summary)
{
	tdestroy(summary->index, free);
	free(summary->totals);
	timeline_free(&summary->timeline);
	*summary = (struct summary){ 0 };
}

double ratio_value(struct ratio ratio)
{
	return ratio.bottom > 0 ? ratio.top / ratio.bottom : NAN;
}
