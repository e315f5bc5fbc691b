#include "host/summary.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOTALS = 100000 };

static int compare(const void *first, const void *second)
{
	const struct row *a = first, *b = second;

	return a->vcpu != b->vcpu ? (a->vcpu < b->vcpu ? -1 : 1) : strcmp(a->vm, b->vm);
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
	total->row.instructions = total->row.references = total->row.misses = total->row.interval_ns = ABSENT;
	if (!tsearch(total, &summary->index, compare)) {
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

int summary_add(void *context, const struct row *row, struct vpmu_error *error)
{
	struct summary *summary = context;
	struct total **found = tfind(row, &summary->index, compare);

	if (!found && summary->count == MAX_TOTALS)
		return vpmu_fail(error, "the report has more than %d VCPUs; split it", MAX_TOTALS);
	struct total *total = found ? *found : add_total(summary, row);

	if (!total)
		return vpmu_fail(error, "no memory for the report; free some");
	add_count(&total->row.instructions, row->instructions);
	add_count(&total->row.references, row->references);
	add_count(&total->row.misses, row->misses);
	add_count(&total->row.interval_ns, row->interval_ns);
	add_ratio(&total->misses_per_instruction, row->misses, row->instructions);
	add_ratio(&total->misses_per_reference, row->misses, row->references);
	add_ratio(&total->misses_per_ns, row->misses, row->interval_ns);
	add_ratio(&total->mean_occupancy, row->occupancy, 1);
	notes_merge(total->row.notes, sizeof total->row.notes, row->notes);
	if (row->time_ns >= total->row.time_ns) {
		total->row.time_ns = row->time_ns;
		total->row.unix_ns = row->unix_ns;
		total->row.occupancy = row->occupancy;
		total->row.cache_bytes = row->cache_bytes;
	}
	return 0;
}

void summary_free(struct summary *summary)
{
	tdestroy(summary->index, free);
	free(summary->totals);
	*summary = (struct summary){ 0 };
}

double ratio_value(struct ratio ratio)
{
	return ratio.bottom > 0 ? ratio.top / ratio.bottom : NAN;
}
