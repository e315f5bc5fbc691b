#include "host/recording.h"

#include "base/macros.h"
#include "base/units.h"

#include <csv.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINE = 64 * 1024, MAX_FIELDS = 256, MAX_LINES_ABOVE_HEADER = 100 };

#define UNAVAILABLE "unavailable"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* A spreadsheet would run a cell that begins with one of these, unless an apostrophe comes first. */
#define FORMULA_STARTS "=+-@'"

static const struct column {
	const char *name;
	size_t offset;
	size_t text_size;   /* 0 for a number */
	const char *absent; /* how ABSENT is written; NULL where it is not allowed */
	bool required;
} columns[] = {
	{ "time_ns", offsetof(struct row, time_ns), 0, NULL, true },
	{ "vm", offsetof(struct row, vm), NAME_SIZE, NULL, true },
	{ "vcpu", offsetof(struct row, vcpu), 0, NULL, true },
	{ "instructions", offsetof(struct row, instructions), 0, "", false },
	{ "llc_references", offsetof(struct row, references), 0, "", false },
	{ "llc_misses", offsetof(struct row, misses), 0, "", true },
	{ "occupancy_bytes", offsetof(struct row, occupancy), 0, UNAVAILABLE, false },
	{ "cache_bytes", offsetof(struct row, cache_bytes), 0, "", false },
	{ "interval_ns", offsetof(struct row, interval_ns), 0, "", false },
	{ "unix_ns", offsetof(struct row, unix_ns), 0, "", false },
	{ "notes", offsetof(struct row, notes), sizeof((struct row *)0)->notes, "", false },
};

void recording_write_header(FILE *file)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++)
		fprintf(file, "%s,", columns[i].name);
	fputs("mpki,miss_rate\n", file);
}

static void write_text_cell(FILE *file, const char *text)
{
	char cell[sizeof((struct row *)0)->notes + 1];
	int length =
		snprintf(cell, sizeof cell, "%s%s", *text && strchr(FORMULA_STARTS, *text) ? "'" : "", text);

	if (strpbrk(cell, ",;\"\t\r\n") || *cell == ' ' || (length && cell[length - 1] == ' '))
		csv_fwrite(file, cell, (size_t)length);
	else
		fputs(cell, file);
}

void recording_write_row(FILE *file, const struct row *row, double misses_per_instruction,
                         double misses_per_reference)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		const void *field = (const char *)row + columns[i].offset;

		if (columns[i].text_size)
			write_text_cell(file, field);
		else if (*(const int64_t *)field == ABSENT)
			fputs(columns[i].absent, file);
		else
			fprintf(file, "%" PRId64, *(const int64_t *)field);
		fputc(',', file);
	}
	if (!isnan(misses_per_instruction))
		fprintf(file, "%.3f", 1000 * misses_per_instruction);
	fputc(',', file);
	if (!isnan(misses_per_reference))
		fprintf(file, "%.4f", misses_per_reference);
	fputc('\n', file);
}

struct reader {
	const char *path;
	row_handler *handle;
	void *context;
	struct vpmu_error *error;
	int result;
	size_t line, record_bytes;

	const struct column *layout[MAX_FIELDS];
	size_t width; /* 0 until the header is found */

	/* The record so far. */
	struct row row;
	size_t field, filled;
	const struct column *bad_column;
	char bad_value[40];
};

static void on_header_field(void *data, size_t size, void *context)
{
	struct reader *reader = context;

	(void)size;
	if (reader->field >= MAX_FIELDS)
		return;
	reader->layout[reader->field] = NULL;
	for (size_t i = 0; i < COUNT_OF(columns); i++)
		if (data && strcasecmp(data, columns[i].name) == 0)
			reader->layout[reader->field] = &columns[i];
	reader->field++;
}

/* Returns how often the header names the column. */
static size_t mentions(const struct reader *reader, const struct column *column)
{
	size_t count = 0;

	for (size_t i = 0; i < reader->field; i++)
		count += reader->layout[i] == column;
	return count;
}

/* A line is the header if, split at some separator, it names time_ns. */
static void try_header(struct reader *reader, struct csv_parser *parser, const char *line)
{
	for (const char *separator = ",;\t|"; *separator && !reader->width; separator++) {
		reader->field = 0;
		csv_set_delim(parser, (unsigned char)*separator);
		csv_parse(parser, line, strlen(line), on_header_field, NULL, reader);
		csv_fini(parser, on_header_field, NULL, reader);
		if (mentions(reader, &columns[0]))
			reader->width = reader->field;
	}
	for (size_t i = 0; i < COUNT_OF(columns) && reader->width && !reader->result; i++) {
		size_t count = mentions(reader, &columns[i]);

		if (count > 1 || (!count && columns[i].required))
			reader->result = vpmu_fail(
				reader->error,
				"%s, line %zu: the header has %s column %s; give it exactly one",
				reader->path, reader->line, count ? "more than one" : "no", columns[i].name);
	}
	while (reader->width && !reader->layout[reader->width - 1])
		reader->width--;
}

static void begin_record(struct reader *reader)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		void *field = (char *)&reader->row + columns[i].offset;

		if (columns[i].text_size)
			*(char *)field = '\0';
		else
			*(int64_t *)field = ABSENT;
	}
	reader->field = reader->filled = reader->record_bytes = 0;
	reader->bad_column = NULL;
}

static bool parse_cell(const struct column *column, const char *text, size_t size, void *field)
{
	uint64_t number;

	if (!size || (column->absent && strcasecmp(text, column->absent) == 0))
		return column->absent;
	if (column->text_size) {
		bool escaped = *text == '\'' && size > 1 && strchr(FORMULA_STARTS, text[1]);

		return (size_t)snprintf(field, column->text_size, "%s", text + escaped) < column->text_size;
	}
	if (!parse_count(text, &number) || number > INT64_MAX)
		return false;
	*(int64_t *)field = (int64_t)number;
	return true;
}

static void on_field(void *data, size_t size, void *context)
{
	struct reader *reader = context;
	const struct column *column = reader->field < reader->width ? reader->layout[reader->field] : NULL;

	reader->field++;
	reader->filled += size != 0;
	if (column && !reader->bad_column &&
	    !parse_cell(column, data, size, (char *)&reader->row + column->offset)) {
		reader->bad_column = column;
		snprintf(reader->bad_value, sizeof reader->bad_value, "%s", size ? (const char *)data : "");
	}
}

static int check_record(const struct reader *reader)
{
	const struct column *bad = reader->bad_column;

	if (bad)
		return vpmu_fail(reader->error, "%s, line %zu: %s is '%s'; it must be %s", reader->path,
		                 reader->line, bad->name, reader->bad_value,
		                 bad->text_size ? "short text" : "a whole number in plain digits");
	if (reader->field < reader->width)
		return vpmu_fail(reader->error,
		                 "%s, line %zu: the row has only %zu of its columns; mend or remove it",
		                 reader->path, reader->line, reader->field);
	return 0;
}

static void on_record(int ending, void *context)
{
	struct reader *reader = context;

	(void)ending;
	if (!reader->result && reader->filled)
		reader->result = check_record(reader)
		                         ? -1
		                         : reader->handle(reader->context, &reader->row, reader->error);
	begin_record(reader);
}

static void read_line(struct reader *reader, struct csv_parser *parser, const char *line)
{
	size_t length = strlen(line);

	reader->line++;
	reader->record_bytes += length;
	if (reader->record_bytes >= MAX_LINE) {
		reader->result =
			vpmu_fail(reader->error,
		                  "%s, line %zu: a row is longer than %d bytes; look for a stray quote, "
		                  "and end lines with LF or CRLF",
		                  reader->path, reader->line, MAX_LINE);
	} else if (reader->width) {
		csv_parse(parser, line, length, on_field, on_record, reader);
	} else {
		try_header(reader, parser, line + (strncmp(line, BYTE_ORDER_MARK, 3) ? 0 : 3));
		begin_record(reader);
	}
}

int recording_read(const char *path, row_handler *handle, void *context, struct vpmu_error *error)
{
	struct reader reader = { .path = path, .handle = handle, .context = context, .error = error };
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	struct csv_parser parser;
	char line[MAX_LINE + 1];

	if (!file)
		return vpmu_fail(error, "cannot read %s: %m; check the path and its permissions", path);
	csv_init(&parser, CSV_APPEND_NULL);
	while (!reader.result && (reader.width || reader.line < MAX_LINES_ABOVE_HEADER) &&
	       fgets(line, sizeof line, file))
		read_line(&reader, &parser, line);
	csv_fini(&parser, on_field, on_record, &reader);
	csv_free(&parser);
	if (ferror(file))
		reader.result =
			vpmu_fail(error, "cannot read %s: %m; check the path and its permissions", path);
	else if (!reader.result && !reader.width)
		reader.result =
			vpmu_fail(error,
		                  "%s has no header with the column time_ns; give a UTF-8 CSV file such as "
		                  "'vpmu run --report' writes",
		                  path);
	if (file != stdin)
		fclose(file);
	return reader.result;
}
