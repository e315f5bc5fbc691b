/* The forms in which a summary is shown. */
#ifndef HOST_REPORT_FORMATS_H
#define HOST_REPORT_FORMATS_H

#include "host/report/summary.h"

#include <stdio.h>

/* What a format needs to see of running guests. */
enum span {
	SPAN_MOMENT,   /* one short interval, for rates */
	SPAN_LIFETIME, /* everything since each joined */
	SPAN_TIMELINE, /* many intervals */
};

struct format {
	const char *name;
	enum span span;
	void (*write)(FILE *file, const struct summary *summary);
};

/* A NULL name ends it. The first is the default. */
extern const struct format formats[];

void write_json(FILE *file, const struct summary *summary);
void write_prometheus(FILE *file, const struct summary *summary);
void write_html(FILE *file, const struct summary *summary);

#endif
