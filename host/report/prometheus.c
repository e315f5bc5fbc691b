/* A summary in Prometheus's text format. What is unknown has no sample. */
#include "host/report/formats.h"

#include "base/macros.h"
#include "host/report/text.h"

#include <inttypes.h>
#include <string.h>

#define FIELD(name) offsetof(struct row, name)

/* The names of counters end in _total, and times have "seconds" in theirs. */
static const struct metric {
	const char *name;
	size_t offset;
	const char *help;
} metrics[] = {
	{ "occupancy_bytes", FIELD(occupancy), "Last-level cache that the VCPU holds." },
	{ "cache_size_bytes", FIELD(cache_bytes), "Size of the last-level cache that the VCPU is filling." },
	{ "instructions_total", FIELD(instructions), "Instructions that the guest retired." },
	{ "cycles_total", FIELD(cycles), "Cycles that the guest ran for." },
	{ "llc_references_total", FIELD(references), "References to the last-level cache." },
	{ "llc_misses_total", FIELD(misses), "Misses in the last-level cache." },
	{ "evicted_bytes_total", FIELD(evicted), "Cache that the VCPU lost to others' misses." },
	{ "budget_seconds_total", FIELD(budget_ns), "CPU time reserved for the VCPU." },
	{ "budget_used_seconds_total", FIELD(used_ns), "Reserved CPU time that the VCPU ran for." },
	{ "denied_periods_total", FIELD(denied_periods),
	  "Periods in which a ready VCPU did not get its budget." },
	{ "throttled_budget_seconds_total", FIELD(throttled_budget_ns),
	  "Time held back for being past its budget." },
	{ "throttled_cache_seconds_total", FIELD(throttled_cache_ns),
	  "Time held back to protect a neighbour's cache floor." },
};

static void write_family(FILE *file, const char *name, const char *help)
{
	fprintf(file, "# HELP vpmu_%s %s\n# TYPE vpmu_%s %s\n", name, help, name,
	        strstr(name, "_total") ? "counter" : "gauge");
}

static void write_label(FILE *file, const char *before, const char *raw)
{
	struct text value = text_valid(raw);

	fprintf(file, "%s=\"", before);
	for (const char *at = value.text; *at; at++) {
		if (strchr("\\\"\n", *at))
			fputc('\\', file);
		fputc(*at == '\n' ? 'n' : *at, file);
	}
	fputc('"', file);
}

/* Leaves the labels open. */
static void begin_sample(FILE *file, const char *name, const struct row *row)
{
	fprintf(file, "vpmu_%s", name);
	write_label(file, "{vm", row->vm);
	fprintf(file, ",vcpu=\"%" PRId64 "\"", row->vcpu);
}

static void write_metric(FILE *file, const struct metric *metric, const struct summary *summary)
{
	write_family(file, metric->name, metric->help);
	for (size_t i = 0; i < summary->count; i++) {
		const struct row *row = &summary->totals[i]->row;
		int64_t value = *(const int64_t *)((const char *)row + metric->offset);

		if (value == ABSENT)
			continue;
		begin_sample(file, metric->name, row);
		if (strstr(metric->name, "_seconds"))
			fprintf(file, "} %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_S, value % NS_PER_S);
		else
			fprintf(file, "} %" PRId64 "\n", value);
	}
}

static void write_info(FILE *file, const struct summary *summary)
{
	write_family(file, "vcpu_info", "The VCPU's cache, the source of its occupancy, and its notes.");
	for (size_t i = 0; i < summary->count; i++) {
		const struct row *row = &summary->totals[i]->row;

		begin_sample(file, "vcpu_info", row);
		if (row->cache != ABSENT)
			fprintf(file, ",cache=\"%" PRId64 "\"", row->cache);
		write_label(file, ",source", row->source);
		write_label(file, ",notes", row->notes);
		fputs("} 1\n", file);
	}
}

static void write_curves(FILE *file, const struct summary *summary)
{
	write_family(file, "curve_miss_ratio",
	             "Share of references that missed while the VCPU held about that share of the cache.");
	for (size_t i = 0; i < summary->count; i++) {
		for (int point = 0; point < CURVE_POINTS; point++) {
			if (summary->totals[i]->curve[point] < 0)
				continue;
			begin_sample(file, "curve_miss_ratio", &summary->totals[i]->row);
			fprintf(file, ",share=\"%g\"} %.4g\n", (point + 0.5) / CURVE_POINTS,
			        summary->totals[i]->curve[point]);
		}
	}
}

void write_prometheus(FILE *file, const struct summary *summary)
{
	write_info(file, summary);
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		write_metric(file, &metrics[i], summary);
	write_curves(file, summary);
}
