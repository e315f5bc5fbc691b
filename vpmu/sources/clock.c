/* The clock source. A handle is the set of rings that it counts. */
#include <vpmu/host.h>

#include "vpmu/sources/waker.h"

#include <stdlib.h>

enum { BOTH_RINGS = VPMU_USER | VPMU_KERNEL };

/* Each stay in the guest goes to the ring in which it ends, so they are kept short while that matters. */
#define SAMPLE_NS (500 * NS_PER_US)
/* Leaves the guest time to get in and do something. */
#define SHORTEST_NS (30 * NS_PER_US)

struct clock_source {
	struct vpmu_source source;
	struct vpmu_listener listener;
	uint32_t khz;
	timer_t timer;
	unsigned users, one_ring_users;
	uint64_t entered_ns; /* the thread's run time; 0 if this stay is not timed */
	uint64_t ring_ns[BOTH_RINGS + 1];
	uint64_t due_ns; /* of the timer; 0 if it is not set */
};

static struct clock_source *self(struct vpmu_source *source)
{
	return (struct clock_source *)source;
}

static int clock_acquire(struct vpmu_source *source, const struct vpmu_event *event, int hint)
{
	static const struct vpmu_host only_a_clock = { .clock = true };
	struct clock_source *clock = self(source);
	bool backed = !event->cores && vpmu_host_backing(&only_a_clock, event) != VPMU_BACKING_NONE;

	(void)hint;
	if (!backed || event->rings != BOTH_RINGS)
		clock->listener.doubt(clock->listener.context,
		                      backed ? VPMU_DOUBT_APPROXIMATE : VPMU_DOUBT_UNBACKED, event);
	if (!backed)
		return -1;
	clock->users++;
	clock->one_ring_users += event->rings != BOTH_RINGS;
	return event->rings;
}

static void clock_release(struct vpmu_source *source, int handle)
{
	self(source)->users--;
	self(source)->one_ring_users -= handle != BOTH_RINGS;
}

static uint64_t clock_read(struct vpmu_source *source, int handle)
{
	return (uint64_t)((unsigned __int128)self(source)->ring_ns[handle] * self(source)->khz / NS_PER_MS);
}

static void wake_within(struct clock_source *clock, uint64_t delay_ns)
{
	uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + delay_ns;

	if (!clock->due_ns || due_ns < clock->due_ns) {
		waker_set(clock->timer, delay_ns, 0);
		clock->due_ns = due_ns;
	}
}

static void clock_watch(struct vpmu_source *source, int handle, uint64_t target)
{
	uint64_t now = clock_read(source, handle);
	uint64_t ns = (uint64_t)((unsigned __int128)(MAX(target, now) - now) * NS_PER_MS / self(source)->khz);

	/* Run time lags the timer's. A wake-up that came just too soon would need another. */
	wake_within(self(source), ns + ns / 16 + SHORTEST_NS);
}

static void clock_poll(struct vpmu_source *source)
{
	self(source)->due_ns = 0;
}

/* The thread's own clock leaves out the time for which the guest is halted or preempted. */
static void clock_enter(struct vpmu_source *source)
{
	struct clock_source *clock = self(source);

	if (clock->one_ring_users)
		wake_within(clock, SAMPLE_NS);
	clock->entered_ns = clock->users ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
}

static void clock_leave(struct vpmu_source *source, unsigned ring)
{
	struct clock_source *clock = self(source);
	uint64_t ns = clock->entered_ns ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - clock->entered_ns : 0;

	clock->ring_ns[ring] += ns;
	clock->ring_ns[BOTH_RINGS] += ns;
	clock->entered_ns = 0;
}

static void clock_destroy(struct vpmu_source *source)
{
	timer_delete(self(source)->timer);
	free(source);
}

static const struct vpmu_source_ops clock_ops = {
	.acquire = clock_acquire,
	.release = clock_release,
	.read = clock_read,
	.destroy = clock_destroy,
	.watch = clock_watch,
	.poll = clock_poll,
	.enter = clock_enter,
	.leave = clock_leave,
};

struct vpmu_source *vpmu_clock_source(uint32_t tsc_khz, int signal, struct vpmu_listener listener,
                                      struct vpmu_error *error)
{
	struct clock_source *clock = calloc(1, sizeof *clock);

	if (waker_create(clock ? &clock->timer : NULL, signal, error)) {
		free(clock);
		return NULL;
	}
	clock->source.ops = &clock_ops;
	clock->listener = listener;
	clock->khz = MAX(tsc_khz, 1);
	return &clock->source;
}
