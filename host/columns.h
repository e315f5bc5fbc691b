/* The columns of a recording, for those who write and read it. */
#ifndef HOST_COLUMNS_H
#define HOST_COLUMNS_H

#include <stdbool.h>
#include <stddef.h>

/* A spreadsheet would run a cell that begins with one of these, unless an apostrophe comes first. */
#define FORMULA_STARTS "=+-@\t\r'"

struct column {
	const char *name;
	size_t offset;      /* in a struct row */
	size_t text_size;   /* 0 for a number */
	const char *absent; /* how ABSENT is written; NULL where it is not allowed */
	bool required;
};

enum { COLUMNS = 20 };

/* The first is time_ns. */
extern const struct column columns[COLUMNS];

#endif
