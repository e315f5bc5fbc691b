#include "host/report/timeline.h"

#include "base/macros.h"

#include <stdlib.h>

struct series *timeline_open_series(struct timeline *timeline)
{
	struct series *series = calloc(1, sizeof *series);

	if (series) {
		series->next = timeline->series;
		timeline->series = series;
	}
	return series;
}

static struct bucket pool(struct bucket a, struct bucket b)
{
	uint32_t count = a.count + b.count;

	return (struct bucket){ count ? a.mean + (b.mean - a.mean) * (float)b.count / (float)count : 0,
		                count };
}

static void widen(struct timeline *timeline)
{
	timeline->width_ns *= 2;
	for (int i = 0; i < BUCKETS; i++)
		timeline->used[i] = i < BUCKETS / 2 && (timeline->used[2 * i] || timeline->used[2 * i + 1]);
	for (struct series *series = timeline->series; series; series = series->next)
		for (int i = 0; i < BUCKETS; i++)
			series->buckets[i] =
				i < BUCKETS / 2 ? pool(series->buckets[2 * i], series->buckets[2 * i + 1])
						: (struct bucket){ 0 };
}

void timeline_add(struct timeline *timeline, struct series *series, int64_t time_ns, double value)
{
	if (!timeline->width_ns) {
		timeline->start_ns = time_ns;
		timeline->width_ns = 1;
	}
	int64_t since_ns = MAX(time_ns - timeline->start_ns, 0);

	while (since_ns / timeline->width_ns >= BUCKETS)
		widen(timeline);
	int64_t i = since_ns / timeline->width_ns;

	timeline->end_ns = MAX(timeline->end_ns, time_ns);
	timeline->used[i] = true;
	series->buckets[i] = pool(series->buckets[i], (struct bucket){ (float)value, 1 });
}

void timeline_free(struct timeline *timeline)
{
	for (struct series *next; timeline->series; timeline->series = next) {
		next = timeline->series->next;
		free(timeline->series);
	}
}
