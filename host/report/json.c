/* A summary as JSON: the recording's columns, and what is derived from them. What is unknown is null. */
#include "host/report/formats.h"

#include "host/columns.h"
#include "host/report/figures.h"

#include <jansson.h>
#include <math.h>

/* json_real refuses NaN, which so arrives here as NULL. */
static void set(json_t *object, const char *name, json_t *value)
{
	json_object_set_new(object, name, value ? value : json_null());
}

static json_t *column_to_json(const struct column *column, const struct row *row)
{
	const void *field = (const char *)row + column->offset;

	if (column->text_size)
		return json_string(text_valid(field).text);
	return *(const int64_t *)field == ABSENT ? NULL : json_integer(*(const int64_t *)field);
}

static json_t *evictor_to_json(const struct total *total)
{
	return total->evictor
	               ? json_pack("{s:s, s:I, s:f}", "vm", text_valid(total->evictor->row.vm).text, "vcpu",
	                           (json_int_t)total->evictor->row.vcpu, "share", total->evictor_share)
	               : NULL;
}

static json_t *total_to_json(const struct total *total)
{
	json_t *object = json_object(), *curve = json_array();

	for (size_t i = 0; i < COLUMNS; i++)
		set(object, columns[i].name, column_to_json(&columns[i], &total->row));
	set(object, "mean_occupancy_bytes", json_real(round(figure_value(FIGURE_MEAN, total))));
	set(object, "mpki", json_real(figure_value(FIGURE_MPKI, total)));
	set(object, "miss_rate", json_real(figure_value(FIGURE_MISS_RATE, total)));
	set(object, "ipc", json_real(figure_value(FIGURE_IPC, total)));
	set(object, "miss_bytes_per_second", json_real(round(figure_value(FIGURE_BANDWIDTH, total))));
	set(object, "budget_use", json_real(figure_value(FIGURE_BUDGET, total)));
	set(object, "evicted_by", evictor_to_json(total));
	for (int i = 0; i < CURVE_POINTS; i++)
		json_array_append_new(curve, total->curve[i] < 0
		                                     ? json_null()
		                                     : json_real(round(1e6 * total->curve[i]) / 1e6));
	set(object, "miss_ratio_curve", curve);
	return object;
}

void write_json(FILE *file, const struct summary *summary)
{
	json_t *list = json_array();

	for (size_t i = 0; i < summary->count; i++)
		json_array_append_new(list, total_to_json(summary->totals[i]));
	json_dumpf(list, file, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	fputc('\n', file);
	json_decref(list);
}
