/* The forms in which a summary is shown. */
#ifndef HOST_FORMATS_H
#define HOST_FORMATS_H

#include "host/summary.h"

#include <stdio.h>

struct format {
	const char *name;
	/* `recorded` says that the summary covers a recording, and not the last moment. */
	void (*write)(FILE *file, const struct summary *summary, bool recorded);
};

/* A NULL name ends it. The first is the default. */
extern const struct format formats[];

#endif
