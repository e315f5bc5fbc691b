#include "host/report/watch.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"

#include <stdlib.h>

#define MOMENT_NS (200 * NS_PER_MS)
#define TIMELINE_STEP_NS (20 * NS_PER_MS)
enum { TIMELINE_STEPS = 100 };

struct watch {
	int socket;
	struct sampler sampler;
};

struct watch *watch_create(struct vpmu_error *error)
{
	struct watch *watch = calloc(1, sizeof *watch);

	if (watch)
		watch->socket = -1;
	else
		vpmu_fail(error, "no memory for the report; free some");
	return watch;
}

void watch_destroy(struct watch *watch)
{
	if (watch)
		close_fd(&watch->socket);
	free(watch);
}

static int connect_once(struct watch *watch, struct vpmu_error *error)
{
	if (watch->socket < 0) {
		watch->sampler.start_ns = 0;
		watch->socket = account_connect(false, error);
	}
	return MIN(watch->socket, 0);
}

int watch_interval(struct watch *watch, row_handler *handle, void *context, struct vpmu_error *error)
{
	int result = connect_once(watch, error);

	if (!result)
		result = sampler_advance(&watch->sampler, watch->socket, handle, context, error);
	if (result)
		close_fd(&watch->socket);
	return result;
}

static int watch_intervals(struct watch *watch, int count, uint64_t each_ns, struct summary *summary,
                           struct vpmu_error *error)
{
	struct timespec pause = ns_to_timespec(each_ns);
	int result = watch_interval(watch, summary_add, summary, error);

	while (count-- && !result) {
		nanosleep(&pause, NULL);
		result = watch_interval(watch, summary_add, summary, error);
	}
	return result;
}

int watch_span(enum span span, struct summary *summary, struct vpmu_error *error)
{
	struct watch *watch = watch_create(error);
	int result = watch ? connect_once(watch, error) : -1;

	if (!result && span == SPAN_LIFETIME)
		result = sampler_totals(&watch->sampler, watch->socket, summary_add, summary, error);
	else if (!result && span == SPAN_TIMELINE)
		result = watch_intervals(watch, TIMELINE_STEPS, TIMELINE_STEP_NS, summary, error);
	else if (!result)
		result = watch_intervals(watch, 1, MOMENT_NS, summary, error);
	watch_destroy(watch);
	return result == ACCOUNT_GONE ? 0 : result;
}
