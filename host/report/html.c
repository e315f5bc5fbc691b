/* A summary as one page, with no script and nothing to fetch. */
#include "host/report/formats.h"

#include "base/macros.h"
#include "base/units.h"
#include "host/report/figures.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Only the largest VCPUs get a colour. The rest share the last band. */
enum { COLOURS = 9, BANDS = COLOURS + 1 };
/* A chart's plot, and the margins for its labels. */
enum {
	HEIGHT = 240,
	TIME_WIDTH = 640,
	CURVE_WIDTH = 340,
	LEFT = 56,
	TOP = 10,
	RIGHT = 24,
	BOTTOM = 44,
	TICKS = 4
};

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<title>Cache occupancy</title>\n<style>\n"
	"body{font:14px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1200px;margin:0 auto;padding:8px 24px}\n"
	"h1{font-size:22px;margin-bottom:0}h2{font-size:16px;margin:12px 0 4px}p{color:#556;margin:4px 0}\n"
	".charts{display:flex;flex-wrap:wrap;gap:0 24px}.time{flex:720 1 480px}.curves{flex:420 1 280px}\n"
	"svg{width:100%;overflow:visible}svg text{font-size:12px;fill:#556}line{stroke:#0002}\n"
	"polygon,circle{fill:var(--c)}polygon{opacity:.85}polyline{fill:none;stroke:var(--c);stroke-width:2}\n"
	".table{overflow-x:auto}table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
	"th,td{padding:5px 8px;text-align:right;border-bottom:1px solid #dde;white-space:pre}th{font-size:11px;color:#556}\n"
	".text{text-align:left}i{display:inline-block;width:11px;height:11px;margin-right:7px;background:var(--c)}\n"
	".c0{--c:#2b6cb0}.c1{--c:#e07b22}.c2{--c:#2f9467}.c3{--c:#c2415d}.c4{--c:#7b5ec4}\n"
	".c5{--c:#c9a800}.c6{--c:#31aec4}.c7{--c:#8a5a3c}.c8{--c:#dd84c3}.c9{--c:#a8afba}\n"
	"</style>\n</head>\n<body>\n<h1>Cache occupancy</h1>\n";

struct page {
	FILE *file;
	const struct summary *summary;
	const struct total *coloured[COLOURS];
	int colours;
};

static void write_escaped(FILE *file, const char *visible)
{
	for (; *visible; visible++) {
		if (strchr("<>&\"'", *visible))
			fprintf(file, "&#%d;", *visible);
		else
			fputc(*visible, file);
	}
}

static void choose_colours(struct page *page)
{
	for (size_t i = 0; i < page->summary->count; i++) {
		const struct total *total = page->summary->totals[i];
		int place = page->colours;

		if (!total->mean_occupancy.bottom)
			continue;
		for (; place && page->coloured[place - 1]->mean_occupancy.top < total->mean_occupancy.top;
		     place--)
			if (place < COLOURS)
				page->coloured[place] = page->coloured[place - 1];
		if (place < COLOURS)
			page->coloured[place] = total;
		page->colours = MIN(page->colours + 1, COLOURS);
	}
}

static int band_of(const struct page *page, const struct total *total)
{
	for (int band = 0; band < page->colours; band++)
		if (page->coloured[band] == total)
			return band;
	return COLOURS;
}

static void write_tooltip(const struct page *page, int band)
{
	fputs("<title>", page->file);
	if (band < page->colours) {
		write_escaped(page->file, figure_text(FIGURE_VM, page->coloured[band]).text);
		fprintf(page->file, "/%" PRId64, page->coloured[band]->row.vcpu);
	} else {
		fputs("the rest", page->file);
	}
	fputs("</title>", page->file);
}

struct chart {
	const char *class, *title, *x_name;
	int width;
	struct amount x_labels[TICKS + 1], y_labels[TICKS + 1];
};

static void begin_chart(FILE *file, const struct chart *chart)
{
	fprintf(file,
	        "<section class=\"%s\">\n<h2>%s</h2>\n<svg role=\"img\" aria-label=\"%s\" viewBox=\"%d %d %d %d\">\n",
	        chart->class, chart->title, chart->title, -LEFT, -TOP, LEFT + chart->width + RIGHT,
	        TOP + HEIGHT + BOTTOM);
	for (int tick = 0; tick <= TICKS; tick++) {
		int x = chart->width * tick / TICKS, y = HEIGHT - HEIGHT * tick / TICKS;

		fprintf(file,
		        "<line x2=\"%d\" y1=\"%d\" y2=\"%d\"/><text x=\"-8\" y=\"%d\" text-anchor=\"end\">%s</text>",
		        chart->width, y, y, y + 4, chart->y_labels[tick].text);
		fprintf(file, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x, HEIGHT + 18,
		        chart->x_labels[tick].text);
	}
	fprintf(file, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", chart->width / 2,
	        HEIGHT + 38, chart->x_name);
}

/* edges[band] is the bottom of that band, and the top of the one before. Returns the top of the scale. */
static double stack_bands(const struct page *page, double edges[BANDS + 1][BUCKETS])
{
	double top = 1;

	for (size_t i = 0; i < page->summary->count; i++) {
		const struct total *total = page->summary->totals[i];

		top = MAX(top, (double)total->row.cache_bytes);
		for (int band = band_of(page, total) + 1; band <= BANDS; band++)
			for (int bucket = 0; bucket < BUCKETS; bucket++)
				edges[band][bucket] += total->series->buckets[bucket].mean;
	}
	/* With several caches, the scale is a whole number of them. */
	double caches = 1;

	for (int bucket = 0; bucket < BUCKETS; bucket++)
		caches =
			MAX(caches, top > 1 ? ceil(edges[BANDS][bucket] / top - 0.02) : edges[BANDS][bucket]);
	return top * caches;
}

static void write_edge(FILE *file, const struct timeline *timeline, const double *edge, double top,
                       bool backwards)
{
	int last = (int)((timeline->end_ns - timeline->start_ns) / timeline->width_ns);

	for (int i = 0; i <= MAX(last, 1); i++) {
		int place = backwards ? MAX(last, 1) - i : i, bucket = MIN(place, last);

		if (timeline->used[bucket])
			fprintf(file, "%.1f,%.1f ", (double)TIME_WIDTH * place / MAX(last, 1),
			        HEIGHT * MAX(1 - edge[bucket] / top, 0));
	}
}

static void write_timeline(const struct page *page)
{
	const struct timeline *timeline = &page->summary->timeline;
	struct chart chart = { "time", "Occupancy over time", "seconds", TIME_WIDTH, { { "" } }, { { "" } } };
	double edges[BANDS + 1][BUCKETS] = { 0 }, top = stack_bands(page, edges);
	double start = (double)timeline->start_ns / NS_PER_S,
	       length = (double)(timeline->end_ns - timeline->start_ns) / NS_PER_S;
	int decimals = length > 0 ? (int)MIN(MAX(ceil(2 - log10(length) - 0.5), 0), 9) : 3;

	for (int tick = 0; tick <= TICKS; tick++) {
		snprintf(chart.x_labels[tick].text, sizeof(struct amount), "%.*f", decimals,
		         start + length * tick / TICKS);
		chart.y_labels[tick] = format_size((uint64_t)MIN(top * tick / TICKS, 0x1p63));
	}
	begin_chart(page->file, &chart);
	for (int band = 0; band < BANDS; band++) {
		if (band >= page->colours && page->colours < COLOURS)
			break;
		fprintf(page->file, "<polygon class=\"c%d\" points=\"", band);
		write_edge(page->file, timeline, edges[band + 1], top, false);
		write_edge(page->file, timeline, edges[band], top, true);
		fputs("\">", page->file);
		write_tooltip(page, band);
		fputs("</polygon>\n", page->file);
	}
	fputs("</svg>\n</section>\n", page->file);
}

static void write_points(FILE *file, const float *curve, bool as_circles)
{
	for (int point = 0; point < CURVE_POINTS; point++)
		if (curve[point] >= 0)
			fprintf(file, as_circles ? "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"/>" : "%.1f,%.1f ",
			        CURVE_WIDTH * (point + 0.5) / CURVE_POINTS, HEIGHT * (1. - curve[point]));
}

static void write_curves(const struct page *page)
{
	struct chart chart = { "curves",    "Miss-ratio curves", "share of the cache held",
		               CURVE_WIDTH, { { "" } },          { { "" } } };

	for (int tick = 0; tick <= TICKS; tick++) {
		snprintf(chart.x_labels[tick].text, sizeof(struct amount), "%d%%", 100 * tick / TICKS);
		chart.y_labels[tick] = chart.x_labels[tick];
	}
	begin_chart(page->file, &chart);
	for (int band = 0; band < page->colours; band++) {
		fprintf(page->file, "<g class=\"c%d\">", band);
		write_tooltip(page, band);
		fputs("<polyline points=\"", page->file);
		write_points(page->file, page->coloured[band]->curve, false);
		fputs("\"/>", page->file);
		write_points(page->file, page->coloured[band]->curve, true);
		fputs("</g>\n", page->file);
	}
	fputs("</svg>\n</section>\n", page->file);
}

/* The heading, for no total. */
static void write_row(const struct page *page, const bool shown[FIGURES], const struct total *total)
{
	const char *tag = total ? "td" : "th";

	fputs("<tr>", page->file);
	for (int figure = 0; figure < FIGURES; figure++) {
		if (!shown[figure])
			continue;
		fprintf(page->file, "<%s%s>", tag, figure_is_text(figure) ? " class=\"text\"" : "");
		if (total && figure == FIGURE_VM)
			fprintf(page->file, "<i class=\"c%d\"></i>", band_of(page, total));
		write_escaped(page->file, total ? figure_text(figure, total).text : figure_heading(figure));
		fprintf(page->file, "</%s>", tag);
	}
	fputs("</tr>\n", page->file);
}

static void write_table(const struct page *page)
{
	bool shown[FIGURES];

	for (int figure = 0; figure < FIGURES; figure++)
		shown[figure] = figure_width(figure, page->summary);
	fputs("<div class=\"table\"><table>\n", page->file);
	write_row(page, shown, NULL);
	for (size_t i = 0; i < page->summary->count; i++)
		write_row(page, shown, page->summary->totals[i]);
	fputs("</table></div>\n", page->file);
}

void write_html(FILE *file, const struct summary *summary)
{
	struct page page = { .file = file, .summary = summary };

	choose_colours(&page);
	fputs(head, file);
	if (page.colours) {
		fputs("<p>How much of the last-level cache each VCPU held, and what share of its references missed at each "
		      "size that it was seen to hold.</p>\n<div class=\"charts\">\n",
		      file);
		write_timeline(&page);
		write_curves(&page);
		fputs("</div>\n", file);
	} else {
		fputs("<p>Occupancy is unavailable: no row has it.</p>\n", file);
	}
	write_table(&page);
	fputs("</body>\n</html>\n", file);
}
