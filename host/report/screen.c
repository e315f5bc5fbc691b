#include "host/report/screen.h"

#include "base/macros.h"

#include <curses.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <wchar.h>

enum { BAR_WIDTH = 10, NAME_WIDTH = 20, LINES_ABOVE = 2, LINES_BELOW = 1 };

const struct order orders[] = {
	{ "occupancy", FIGURE_OCCUPANCY },
	{ "mpki", FIGURE_MPKI },
	{ "ipc", FIGURE_IPC },
	{ "bandwidth", FIGURE_BANDWIDTH },
	{ "use", FIGURE_BUDGET },
	{ "lost", FIGURE_EVICTED },
	{ "name", FIGURE_VM },
	{ 0 },
};

/* What matters most is within 80 columns. The first few stay while the rest scroll. */
enum { FIXED_COLUMNS = 2 };
static const enum figure layout[] = {
	FIGURE_VM,        FIGURE_VCPU,      FIGURE_SHARE,     FIGURE_OCCUPANCY,
	FIGURE_MPKI,      FIGURE_IPC,       FIGURE_BANDWIDTH, FIGURE_BUDGET,
	FIGURE_EVICTOR,   FIGURE_EVICTED,   FIGURE_DENIED,    FIGURE_OVER_BUDGET,
	FIGURE_FOR_FLOOR, FIGURE_MISS_RATE, FIGURE_SOURCE,    FIGURE_NOTES,
};

/* The largest first, the unknown last, and by name among equals. */
static int compare(const void *first, const void *second, void *context)
{
	const struct total *a = *(struct total *const *)first, *b = *(struct total *const *)second;
	const struct view *view = context;
	double x = figure_value(view->order->figure, a), y = figure_value(view->order->figure, b);
	int order = x < y ? 1 : x > y ? -1 : row_compare_owners(a, b);

	if (!isnan(x) != !isnan(y))
		return isnan(x) ? 1 : -1;
	return view->reversed ? -order : order;
}

/* Writes as much as fits in `width` and on the screen, without wrapping. */
static void put(int y, int x, int width, const char *visible)
{
	int room = MIN(width, COLS - x);

	if (move(y, x) == ERR)
		return;
	for (mbstate_t state = { 0 }; *visible;) {
		wchar_t wide;
		size_t length = mbrtowc(&wide, visible, MB_LEN_MAX, &state);
		bool shown = length <= MB_LEN_MAX && wcwidth(wide) >= 0;

		room -= shown ? wcwidth(wide) : 1;
		if (room < 0)
			return;
		addnstr(shown ? visible : "?", shown ? (int)length : 1);
		visible += length <= MB_LEN_MAX ? length : 1;
	}
}

static struct text bar_of(double share)
{
	struct text bar = { "[" };
	int filled = isnan(share) ? 0 : (int)lround(MIN(share, 1) * BAR_WIDTH);

	for (int i = 0; i < BAR_WIDTH; i++)
		bar.text[1 + i] = i < filled ? '#' : ' ';
	bar.text[1 + BAR_WIDTH] = ']';
	return bar;
}

static void put_cell(int y, int x, int width, enum figure figure, const char *visible)
{
	int padding = figure_is_text(figure) ? 0 : MAX(width - text_width(visible), 0);

	put(y, x + padding, width - padding, visible);
}

static void draw_column(const struct summary *summary, const struct view *view, enum figure figure, int x,
                        int width)
{
	attrset(figure == view->order->figure ? A_REVERSE | A_BOLD | A_UNDERLINE : A_REVERSE);
	put_cell(LINES_ABOVE - 1, x, width, figure,
	         figure == FIGURE_VCPU && summary->by_vm ? "LLC" : figure_heading(figure));
	attrset(A_NORMAL);
	for (int y = LINES_ABOVE, i = view->first_row; y < LINES - LINES_BELOW && i < (int)summary->count;
	     y++, i++) {
		const struct total *total = summary->totals[i];
		struct text text = figure == FIGURE_SHARE ? bar_of(figure_value(figure, total))
		                                          : figure_text(figure, total);

		put_cell(y, x, width, figure, text.text);
	}
}

static void draw_columns(const struct summary *summary, struct view *view)
{
	int x = 0, shown = 0;

	for (size_t i = 0; i < COUNT_OF(layout); i++) {
		int width = layout[i] == FIGURE_SHARE ? BAR_WIDTH + 2 : figure_width(layout[i], summary);

		if (layout[i] == FIGURE_VM)
			width = MIN(width, MAX(NAME_WIDTH, COLS / 4));
		if (!width || (shown++ >= FIXED_COLUMNS && shown <= FIXED_COLUMNS + view->first_column))
			continue;
		if (figure_is_text(layout[i]) ||
		    x + width <= COLS) /* part of a number would be another number */
			draw_column(summary, view, layout[i], x, width);
		x += width + 1;
	}
	view->first_column = MIN(view->first_column, shown - FIXED_COLUMNS);
}

void screen_draw(struct summary *summary, struct view *view, const char *notice)
{
	char title[128];

	if (summary->count)
		qsort_r(summary->totals, summary->count, sizeof(struct total *), compare, view);
	view->first_row =
		MAX(MIN(view->first_row, (int)summary->count - (LINES - LINES_ABOVE - LINES_BELOW)), 0);
	view->first_column = MAX(view->first_column, 0);
	erase();
	snprintf(title, sizeof title, "vpmu top: by %s, sorted by %s%s", summary->by_vm ? "VM" : "VCPU",
	         view->order->name, view->reversed ? ", reversed" : "");
	put(0, 0, COLS, title);
	mvhline(LINES_ABOVE - 1, 0, ' ' | A_REVERSE, COLS);
	draw_columns(summary, view);
	if (!summary->count)
		put(LINES_ABOVE, 0, COLS, notice);
	put(LINES - 1, 0, COLS - 1,
	    "o)ccupancy m)pki i)pc b)andwidth u)se l)ost n)ame  r)everse v)m/vcpu q)uit");
	refresh();
}
