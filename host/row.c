#include "host/row.h"

#include "base/macros.h"
#include "host/account.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

double row_misses_per(const struct row *row, int64_t count)
{
	return row->misses != ABSENT && count > 0 ? (double)row->misses / (double)count : NAN;
}

static bool has_word(const char *notes, const char *word, size_t length)
{
	for (size_t span; *notes; notes += span + (notes[span] == ' ')) {
		span = strcspn(notes, " ");
		if (span == length && memcmp(notes, word, length) == 0)
			return true;
	}
	return false;
}

void notes_merge(char *notes, size_t size, const char *words)
{
	for (size_t length; *(words += strspn(words, " ")); words += length) {
		size_t used = strlen(notes);

		length = strcspn(words, " ");
		if (used + 1 + length < size && !has_word(notes, words, length))
			snprintf(notes + used, size - used, "%s%.*s", used ? " " : "", (int)length, words);
	}
}

static int64_t count_between(const struct standing *before, const struct standing *now, enum meter_kind kind,
                             struct row *row)
{
	static const char *const scaled[METER_KINDS] = {
		[METER_MISSES] = "scaled:llc_misses",
		[METER_REFERENCES] = "scaled:llc_references",
		[METER_INSTRUCTIONS] = "scaled:instructions",
	};
	const struct tally *from = &before->tallies[kind], *to = &now->tallies[kind];
	struct tally tally = { to->count - from->count, to->enabled - from->enabled,
		               to->running - from->running };

	if (!(now->metered & BIT(kind)))
		return ABSENT;
	if (tally.running < tally.enabled)
		notes_merge(row->notes, sizeof row->notes, tally.running ? scaled[kind] : "no-free-counter");
	return tally_estimate(tally);
}

static void fill_row(struct row *row, const struct standing *before, const struct standing *now)
{
	memcpy(row->vm, now->name, sizeof row->vm);
	row->vcpu = now->vcpu;
	notes_merge(row->notes, sizeof row->notes, now->notes);
	row->instructions = count_between(before, now, METER_INSTRUCTIONS, row);
	row->references = count_between(before, now, METER_REFERENCES, row);
	row->misses = count_between(before, now, METER_MISSES, row);
	row->occupancy = row->misses == ABSENT ? ABSENT : now->occupancy;
	row->cache_bytes = now->cache_bytes;
}

int sampler_advance(struct sampler *sampler, int socket, row_handler *handle, void *context,
                    struct vpmu_error *error)
{
	static const struct standing newcomer;
	const struct snapshot *before = &sampler->snapshots[sampler->latest];
	struct snapshot *now = &sampler->snapshots[!sampler->latest];
	int result = account_sample(socket, now, error);

	if (result)
		return result;
	sampler->latest = !sampler->latest;
	if (!sampler->start_ns) {
		sampler->start_ns = now->time_ns;
		return 0;
	}
	struct row common = {
		.time_ns = (int64_t)(now->time_ns - sampler->start_ns),
		.interval_ns = (int64_t)(now->time_ns - before->time_ns),
		.unix_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC) + now->time_ns),
	};
	bool host_is_counted = now->standings[0].metered;

	notes_merge(common.notes, sizeof common.notes, sampler->note ? sampler->note : "");
	sampler->note = NULL;
	for (size_t i = 0, j = 0; i < now->count && !result; i++) {
		const struct standing *standing = &now->standings[i];
		struct row row = common;

		while (j < before->count && before->standings[j].id < standing->id)
			j++;
		fill_row(&row,
		         j < before->count && before->standings[j].id == standing->id ? &before->standings[j]
		                                                                      : &newcomer,
		         standing);
		if (!host_is_counted && row.occupancy != ABSENT)
			notes_merge(row.notes, sizeof row.notes, "guests-only");
		result = handle(context, &row, error);
	}
	return result;
}

void sampler_restart(struct sampler *sampler)
{
	sampler->snapshots[sampler->latest].count = 0;
	sampler->note = "account-restarted";
}
