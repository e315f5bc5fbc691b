/* The figures that people read, the same in the table, the page and `vpmu top`. */
#ifndef HOST_REPORT_FIGURES_H
#define HOST_REPORT_FIGURES_H

#include "host/report/summary.h"
#include "host/report/text.h"

enum figure {
	FIGURE_VM,
	FIGURE_VCPU,
	FIGURE_OCCUPANCY,
	FIGURE_SHARE,
	FIGURE_MEAN,
	FIGURE_MPKI,
	FIGURE_MISS_RATE,
	FIGURE_IPC,
	FIGURE_BANDWIDTH,
	FIGURE_BUDGET,
	FIGURE_DENIED,
	FIGURE_OVER_BUDGET,
	FIGURE_FOR_FLOOR,
	FIGURE_EVICTED,
	FIGURE_EVICTOR,
	FIGURE_SOURCE,
	FIGURE_NOTES,
	FIGURES
};

const char *figure_heading(enum figure figure);
bool figure_is_text(enum figure figure);
/* NaN for text, and for what is unknown. */
double figure_value(enum figure figure, const struct total *total);
/* Visible text, with the unit. */
struct text figure_text(enum figure figure, const struct total *total);
/* The columns that its heading and values need; 0 for a lesser figure that no total has. */
int figure_width(enum figure figure, const struct summary *summary);

#endif
