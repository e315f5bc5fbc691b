/*
 * The perf-event source. Host events stay open and running when the guest stops its counters, and are
 * read through their mapped page, so the common case makes no system call.
 */
#include <vpmu/host.h>

#include "base/macros.h"
#include "vpmu/sources/perf.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>

enum {
	SLOTS = 24,
	/* A wake-up may be this many events late, like a real PMI, if that saves moving it. */
	SKID = 256,
	/* Broadwell refuses shorter periods for some events. */
	SAFE_PERIOD = 128,
};

/* An event that the guest has not used for a whole tick gives its counter back to the host. */
#define TICK_NS (50 * NS_PER_MS)

struct slot {
	struct vpmu_event event;
	int fd;
	volatile struct perf_event_mmap_page *page; /* NULL if it could not be mapped */
	unsigned users;
	uint64_t last_used; /* in releases */
	uint64_t count;     /* the latest reading */
	uint64_t alarm;     /* the count at which the host will signal */
};

struct perf_source {
	struct vpmu_source source;
	const struct vpmu_host *host;
	struct vpmu_listener listener;
	int signal;
	timer_t ticker;
	uint64_t open, enabled, lost; /* sets of slots */
	uint64_t releases, releases_at_tick, next_tick;
	struct slot slots[SLOTS];
};

static struct perf_source *self(struct vpmu_source *source)
{
	return (struct perf_source *)source;
}

static void doubt(struct perf_source *perf, enum vpmu_doubt doubt, const struct vpmu_event *event)
{
	perf->listener.doubt(perf->listener.context, doubt, event);
}

static bool read_mapped(struct slot *slot)
{
	volatile struct perf_event_mmap_page *page = slot->page;
	uint32_t lock;
	uint64_t count;

	if (!page)
		return false;
	do {
		lock = page->lock;
		uint32_t index = page->index;
		unsigned spare_bits = 64U - page->pmc_width;

		if (!index || !page->cap_user_rdpmc)
			return false;
		atomic_signal_fence(memory_order_seq_cst);
		count = (uint64_t)page->offset +
		        (uint64_t)((int64_t)(__rdpmc((int)index - 1) << spare_bits) >> spare_bits);
		atomic_signal_fence(memory_order_seq_cst);
	} while (page->lock != lock);
	slot->count = count;
	return true;
}

static uint64_t perf_read(struct vpmu_source *source, int handle)
{
	struct perf_source *perf = self(source);
	struct slot *slot = &perf->slots[handle];
	uint64_t reading[3];

	if (read_mapped(slot))
		return slot->count;
	if (read(slot->fd, reading, sizeof reading) == sizeof reading) {
		slot->count = reading[0];
	} else { /* a pinned event that has lost its counter reads as an empty file */
		perf->lost |= BIT(handle);
		if (slot->users)
			doubt(perf, VPMU_DOUBT_LOST, &slot->event);
	}
	return slot->count;
}

static void set_period(struct perf_source *perf, int handle, uint64_t now, uint64_t period)
{
	struct slot *slot = &perf->slots[handle];

	while (ioctl(slot->fd, PERF_EVENT_IOC_PERIOD, &period) && period < SAFE_PERIOD)
		period = SAFE_PERIOD;
	slot->alarm = now + period;
}

static void perf_watch(struct vpmu_source *source, int handle, uint64_t target)
{
	struct perf_source *perf = self(source);

	if (target + SKID < perf->slots[handle].alarm) {
		uint64_t now = perf_read(source, handle);

		set_period(perf, handle, now, target > now ? target - now : 1);
	}
}

static void set_enabled(struct perf_source *perf, uint64_t enabled)
{
	if (!perf->enabled != !enabled) {
		struct timespec tick = ns_to_timespec(enabled ? TICK_NS : 0);

		timer_settime(perf->ticker, 0, &(struct itimerspec){ tick, tick }, NULL);
	}
	perf->enabled = enabled;
}

static void disable(struct perf_source *perf, int handle)
{
	ioctl(perf->slots[handle].fd, PERF_EVENT_IOC_DISABLE, 0);
	perf->lost &= ~BIT(handle);
	set_enabled(perf, perf->enabled & ~BIT(handle));
}

/* Returns the slot in the set that has gone longest without a user, or -1. */
static int stalest(const struct perf_source *perf, uint64_t set)
{
	int best = -1;

	FOR_EACH_BIT(i, set) {
		const struct slot *slot = &perf->slots[i];

		if (!slot->users && (best < 0 || slot->last_used < perf->slots[best].last_used))
			best = (int)i;
	}
	return best;
}

static void enable(struct perf_source *perf, int handle)
{
	uint64_t others = perf->enabled & ~BIT(handle);
	int idle;

	while ((unsigned)__builtin_popcountll(others) >= perf->host->counters &&
	       (idle = stalest(perf, others)) >= 0) {
		disable(perf, idle);
		others &= ~BIT(idle);
	}
	ioctl(perf->slots[handle].fd, PERF_EVENT_IOC_ENABLE, 0);
	perf->lost &= ~BIT(handle);
	set_enabled(perf, perf->enabled | BIT(handle));
}

static void close_slot(struct perf_source *perf, int handle)
{
	struct slot *slot = &perf->slots[handle];

	disable(perf, handle);
	if (slot->page)
		munmap((void *)(uintptr_t)slot->page, PAGE);
	close(slot->fd);
	perf->open &= ~BIT(handle);
}

static int open_slot(struct perf_source *perf, const struct vpmu_event *event)
{
	unsigned flags = VPMU_OPEN_GUEST_ONLY | VPMU_OPEN_PINNED | VPMU_OPEN_SAMPLING | VPMU_OPEN_DISABLED;
	struct f_owner_ex owner = { F_OWNER_TID, gettid() };
	int handle = perf->open == LOW_BITS(SLOTS) ? stalest(perf, perf->open) : __builtin_ctzll(~perf->open);
	int fd = handle < 0 ? -1 : vpmu_host_open(perf->host, event, flags, 0, -1);

	if (fd < 0) {
		bool unknown = handle >= 0 && (errno == ENOENT || errno == EINVAL || errno == EOPNOTSUPP);

		doubt(perf, unknown ? VPMU_DOUBT_UNBACKED : VPMU_DOUBT_LOST, event);
		return -1;
	}
	if (perf->open & BIT(handle))
		close_slot(perf, handle);
	fcntl(fd, F_SETOWN_EX, &owner);
	fcntl(fd, F_SETSIG, perf->signal);
	fcntl(fd, F_SETFL, O_ASYNC);
	void *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);

	perf->slots[handle] = (struct slot){
		.event = *event,
		.fd = fd,
		.page = page == MAP_FAILED ? NULL : page,
		.alarm = PERF_FAR_PERIOD,
	};
	perf->open |= BIT(handle);
	return handle;
}

static int find_slot(struct perf_source *perf, const struct vpmu_event *event)
{
	FOR_EACH_BIT(i, perf->open)
		if (!memcmp(&perf->slots[i].event, event, sizeof *event))
			return (int)i;
	return open_slot(perf, event);
}

static int perf_acquire(struct vpmu_source *source, const struct vpmu_event *event)
{
	struct perf_source *perf = self(source);
	int handle = find_slot(perf, event);

	if (handle < 0)
		return -1;
	perf->slots[handle].users++;
	if (!(perf->enabled & ~perf->lost & BIT(handle)))
		enable(perf, handle);
	return handle;
}

static void perf_release(struct vpmu_source *source, int handle)
{
	struct perf_source *perf = self(source);

	perf->slots[handle].users--;
	perf->slots[handle].last_used = ++perf->releases;
}

static void tick(struct perf_source *perf)
{
	FOR_EACH_BIT(i, perf->enabled) {
		if (!perf->slots[i].users && perf->slots[i].last_used <= perf->releases_at_tick)
			disable(perf, (int)i);
	}
	FOR_EACH_BIT(i, perf->lost)
		enable(perf, (int)i);
	perf->releases_at_tick = perf->releases;
}

static void perf_poll(struct vpmu_source *source)
{
	struct perf_source *perf = self(source);
	uint64_t time = clock_ns(CLOCK_MONOTONIC);

	/*
	 * A spent alarm would repeat. Moving it also lifts the kernel's throttle, which stops an event that
	 * fires too often and would silently lose the guest's counts.
	 */
	FOR_EACH_BIT(i, perf->enabled) {
		uint64_t now = perf_read(source, (int)i);

		if (now >= perf->slots[i].alarm)
			set_period(perf, (int)i, now, PERF_FAR_PERIOD);
	}
	if (time >= perf->next_tick) {
		perf->next_tick = time + TICK_NS * 3 / 4;
		tick(perf);
	}
}

static void perf_destroy(struct vpmu_source *source)
{
	struct perf_source *perf = self(source);

	FOR_EACH_BIT(i, perf->open)
		close_slot(perf, (int)i);
	timer_delete(perf->ticker);
	free(perf);
}

static const struct vpmu_source_ops perf_ops = {
	.acquire = perf_acquire,
	.release = perf_release,
	.read = perf_read,
	.watch = perf_watch,
	.poll = perf_poll,
	.destroy = perf_destroy,
};

struct vpmu_source *vpmu_perf_source(const struct vpmu_host *host, int signal, struct vpmu_listener listener,
                                     struct vpmu_error *error)
{
	struct sigevent wake = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };
	struct perf_source *perf = calloc(1, sizeof *perf);

	wake._sigev_un._tid = gettid();
	if (!perf || timer_create(CLOCK_MONOTONIC, &wake, &perf->ticker)) {
		vpmu_fail(error,
		          "cannot make a timer for the counters (%m); raise 'ulimit -i' or free some memory");
		free(perf);
		return NULL;
	}
	perf->source.ops = &perf_ops;
	perf->host = host;
	perf->signal = signal;
	perf->listener = listener;
	return &perf->source;
}
