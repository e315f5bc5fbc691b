/* Draws a summary on the terminal, between curses' initscr and endwin. */
#ifndef HOST_REPORT_SCREEN_H
#define HOST_REPORT_SCREEN_H

#include "host/report/figures.h"

/* The orders in which totals can be shown. Each is chosen by its name, or by its name's first letter. */
struct order {
	const char *name;
	enum figure figure;
};

/* A NULL name ends it. The first is the default. */
extern const struct order orders[];

struct view {
	const struct order *order;
	bool reversed;
	int first_row, first_column; /* how far it is scrolled */
};

/* Sorts the summary, and brings the scrolling back within it. `notice` stands in for totals if there are
 * none. */
void screen_draw(struct summary *summary, struct view *view, const char *notice);

#endif
