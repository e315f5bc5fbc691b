#include "host/formats.h"

#include "base/macros.h"
#include "base/units.h"
#include "host/recording.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

/* Control codes in a file must not reach the terminal. */
static void write_printable(FILE *file, const char *text, int width)
{
	for (; *text; text++) {
		bool c1 = text[0] == '\xc2' && (text[1] & 0xe0) == 0x80;

		fputc((unsigned char)*text < ' ' || *text == 0x7f || c1 ? '?' : *text, file);
		text += c1;
		width -= (*text & 0xc0) != 0x80 || c1;
	}
	fprintf(file, "%*s", MAX(width, 0), "");
}

static void write_number(FILE *file, int width, int decimals, double number, const char *unit)
{
	if (isnan(number))
		fprintf(file, " %*s", width, "-");
	else
		fprintf(file, " %*.*f%s", width - (int)strlen(unit), decimals, number, unit);
}

static void write_bytes(FILE *file, double bytes)
{
	fprintf(file, " %11s", bytes >= 0 ? format_size((uint64_t)bytes).text : "unavailable");
}

static void write_table(FILE *file, const struct summary *summary, bool recorded)
{
	int width = 4;

	for (size_t i = 0; i < summary->count; i++)
		width = MAX(width, (int)strlen(summary->totals[i]->row.vm));
	fprintf(file, "%-*s VCPU   OCCUPANCY OF CACHE%s     MPKI MISS RATE   MISSES/S  NOTES\n", width, "VM",
	        recorded ? "        MEAN" : "");
	for (size_t i = 0; i < summary->count; i++) {
		const struct total *total = summary->totals[i];
		const struct row *row = &total->row;
		bool known = row->occupancy != ABSENT && row->cache_bytes > 0;

		write_printable(file, row->vm, width);
		fprintf(file, " %4" PRId64, row->vcpu);
		write_bytes(file, (double)row->occupancy);
		write_number(file, 8, 1,
		             known ? 100 * (double)row->occupancy / (double)row->cache_bytes : NAN, "%");
		if (recorded)
			write_bytes(file, ratio_value(total->mean_occupancy));
		write_number(file, 8, 2, 1000 * ratio_value(total->misses_per_instruction), "");
		write_number(file, 9, 1, 100 * ratio_value(total->misses_per_reference), "%");
		write_number(file, 10, 0, NS_PER_S * ratio_value(total->misses_per_ns), "");
		fputs(*row->notes ? "  " : "", file);
		write_printable(file, row->notes, 0);
		fputc('\n', file);
	}
}

static void write_csv(FILE *file, const struct summary *summary, bool recorded)
{
	(void)recorded;
	recording_write_header(file);
	for (size_t i = 0; i < summary->count; i++)
		recording_write_row(file, &summary->totals[i]->row,
		                    ratio_value(summary->totals[i]->misses_per_instruction),
		                    ratio_value(summary->totals[i]->misses_per_reference));
}

static json_t *count_to_json(int64_t count)
{
	return count == ABSENT ? NULL : json_integer(count);
}

/* json_real refuses NaN and json_string refuses what is not UTF-8. Both then become null. */
static void write_json(FILE *file, const struct summary *summary, bool recorded)
{
	json_t *list = json_array();

	(void)recorded;
	for (size_t i = 0; i < summary->count; i++) {
		const struct total *total = summary->totals[i];
		const struct row *row = &total->row;
		const struct {
			const char *name;
			json_t *value;
		} fields[] = {
			{ "vm", json_string(row->vm) },
			{ "vcpu", count_to_json(row->vcpu) },
			{ "interval_ns", count_to_json(row->interval_ns) },
			{ "instructions", count_to_json(row->instructions) },
			{ "llc_references", count_to_json(row->references) },
			{ "llc_misses", count_to_json(row->misses) },
			{ "occupancy_bytes", count_to_json(row->occupancy) },
			{ "mean_occupancy_bytes", json_real(round(ratio_value(total->mean_occupancy))) },
			{ "cache_bytes", count_to_json(row->cache_bytes) },
			{ "mpki", json_real(1000 * ratio_value(total->misses_per_instruction)) },
			{ "miss_rate", json_real(ratio_value(total->misses_per_reference)) },
			{ "notes", json_string(row->notes) },
		};
		json_t *object = json_object();

		for (size_t j = 0; j < COUNT_OF(fields); j++)
			json_object_set_new(object, fields[j].name,
			                    fields[j].value ? fields[j].value : json_null());
		json_array_append_new(list, object);
	}
	json_dumpf(list, file, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	fputc('\n', file);
	json_decref(list);
}

const struct format formats[] = {
	{ "table", write_table }, { "csv", write_csv }, { "json", write_json }, { NULL, NULL }
};
