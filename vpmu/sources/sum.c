/* The source that sums a guest's VCPUs. It never opens a host uncore event, which would count everyone. */
#include <vpmu/host.h>

#include "base/macros.h"
#include "vpmu/sources/channel.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 16, HANDLE_CYCLES = SLOTS };

struct slot {
	struct vpmu_event event;
	unsigned users;
	size_t count;
	struct channel *channels;
};

struct sum_source {
	struct vpmu_source source;
	struct channel_owner owner;
	pthread_mutex_t lock;
	struct slot slots[SLOTS];
	size_t thread_count;
	pid_t threads[];
};

static struct sum_source *self(struct vpmu_source *source)
{
	return (struct sum_source *)source;
}

static void close_slot(struct slot *slot)
{
	while (slot->count)
		channel_close(&slot->channels[--slot->count]);
	free(slot->channels);
	*slot = (struct slot){ 0 };
}

static bool open_slot(const struct sum_source *sum, struct slot *slot, const struct vpmu_event *event)
{
	struct channel_owner owner = sum->owner;

	close_slot(slot);
	slot->channels = calloc(sum->thread_count, sizeof *slot->channels);
	for (size_t i = 0; slot->channels && i < sum->thread_count; i++) {
		owner.thread = sum->threads[i];
		if (!(event->cores & BIT(i % 4)))
			continue;
		if (!channel_open(&slot->channels[slot->count], &owner, event, false))
			return false;
		slot->count++;
	}
	slot->event = *event;
	return slot->channels;
}

static void set_users(struct slot *slot, unsigned users)
{
	for (size_t i = 0; i < slot->count && !users != !slot->users; i++) {
		channel_enable(&slot->channels[i], users);
		channel_mark(&slot->channels[i]);
	}
	slot->users = users;
}

static int find_slot(struct sum_source *sum, const struct vpmu_event *event)
{
	int idle = -1;

	for (int i = 0; i < SLOTS; i++) {
		if (memcmp(&sum->slots[i].event, event, sizeof *event) == 0)
			return i;
		if (!sum->slots[i].users && (idle < 0 || !sum->slots[i].channels))
			idle = i;
	}
	if (idle < 0)
		sum->owner.listener.doubt(sum->owner.listener.context, VPMU_DOUBT_LOST, event);
	return idle >= 0 && open_slot(sum, &sum->slots[idle], event) ? idle : -1;
}

static int sum_acquire(struct vpmu_source *source, const struct vpmu_event *event, int hint)
{
	struct sum_source *sum = self(source);
	struct vpmu_event shared = *event;

	(void)hint;
	if (event->meaning == VPMU_UNCORE_CYCLES)
		return HANDLE_CYCLES;
	if (event->meaning != VPMU_UNKNOWN)
		shared.code = 0; /* so that two codes with one meaning share a counter */
	pthread_mutex_lock(&sum->lock);
	int handle = find_slot(sum, &shared);

	if (handle >= 0)
		set_users(&sum->slots[handle], sum->slots[handle].users + 1);
	pthread_mutex_unlock(&sum->lock);
	return handle;
}

static void sum_release(struct vpmu_source *source, int handle)
{
	struct sum_source *sum = self(source);

	pthread_mutex_lock(&sum->lock);
	if (handle != HANDLE_CYCLES)
		set_users(&sum->slots[handle], sum->slots[handle].users - 1);
	pthread_mutex_unlock(&sum->lock);
}

static uint64_t sum_read(struct vpmu_source *source, int handle)
{
	struct sum_source *sum = self(source);
	uint64_t total = 0;

	if (handle == HANDLE_CYCLES)
		return __rdtsc();
	pthread_mutex_lock(&sum->lock);
	for (size_t i = 0; i < sum->slots[handle].count; i++) {
		struct channel *channel = &sum->slots[handle].channels[i];

		if (!channel_read(channel)) {
			channel_doubt(channel, VPMU_DOUBT_LOST);
			channel_loosen(channel);
		}
		channel_mark(channel);
		total += channel->count;
	}
	pthread_mutex_unlock(&sum->lock);
	return total;
}

static void sum_destroy(struct vpmu_source *source)
{
	for (int i = 0; i < SLOTS; i++)
		close_slot(&self(source)->slots[i]);
	free(source);
}

static const struct vpmu_source_ops sum_ops = {
	.acquire = sum_acquire, .release = sum_release, .read = sum_read, .destroy = sum_destroy
};

struct vpmu_source *vpmu_sum_source(const struct vpmu_host *host, const pid_t *threads, size_t count,
                                    struct vpmu_listener listener, struct vpmu_error *error)
{
	struct sum_source *sum = calloc(1, sizeof *sum + count * sizeof *threads);

	if (!sum) {
		vpmu_fail(error, "no memory for the uncore's counters; free some");
		return NULL;
	}
	sum->source.ops = &sum_ops;
	sum->owner = (struct channel_owner){ .host = host, .listener = listener };
	pthread_mutex_init(&sum->lock, NULL);
	sum->thread_count = count;
	memcpy(sum->threads, threads, count * sizeof *threads);
	return &sum->source;
}
