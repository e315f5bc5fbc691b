/* Makes users' text safe to show. A byte that cannot stand as it is becomes \xNN. */
#ifndef HOST_REPORT_TEXT_H
#define HOST_REPORT_TEXT_H

#include "host/row.h"

/* Returned by value, so that a call can stand in a printf. It has room for any of a row's texts. */
struct text {
	char text[4 * sizeof((struct row *)0)->notes];
};

/* For programs: valid UTF-8. */
struct text text_valid(const char *raw);
/* For people: that, without control codes. */
struct text text_visible(const char *raw);
/* The columns that visible text takes on a terminal. */
int text_width(const char *visible);

#endif
