#include "host/stopwatch.h"

#include "base/io.h"
#include "base/macros.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_BYTES (2 * PAGE)

/* The only kind of record, since a ring that is mapped read-only is overwritten and reports no losses. */
struct context_switch {
	struct perf_event_header header;
	uint64_t time_ns;
};

int stopwatch_open(struct stopwatch *watch, pid_t thread)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
		                        .size = sizeof attr,
		                        .config = PERF_COUNT_SW_TASK_CLOCK,
		                        .sample_type = PERF_SAMPLE_TIME,
		                        .sample_id_all = true,
		                        .context_switch = true };

	*watch = (struct stopwatch){ .fd = (int)syscall(SYS_perf_event_open, &attr, thread, -1, -1,
		                                        PERF_FLAG_FD_CLOEXEC),
		                     .is_asleep = true };
	watch->page = watch->fd < 0 ? MAP_FAILED
	                            : mmap(NULL, PAGE + RING_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE,
	                                   watch->fd, 0);
	return watch->page == MAP_FAILED ? -1 : 0;
}

void stopwatch_close(struct stopwatch *watch)
{
	if (watch->page != MAP_FAILED)
		munmap(watch->page, PAGE + RING_BYTES);
	close_fd(&watch->fd);
}

/* The event's own count says what the lost records would have. */
static void catch_up(struct stopwatch *watch, uint64_t head)
{
	uint64_t total_ns;

	if (read(watch->fd, &total_ns, sizeof total_ns) == sizeof total_ns)
		watch->total_ns = total_ns;
	watch->tail = head - sizeof(struct context_switch);
	watch->running_since_ns = 0;
	watch->has_slept = true;
}

uint64_t stopwatch_lap(struct stopwatch *watch)
{
	uint64_t head = __atomic_load_n(&watch->page->data_head, __ATOMIC_ACQUIRE), before = watch->total_ns;

	if (head - watch->tail > RING_BYTES)
		catch_up(watch, head);
	for (; watch->tail < head; watch->tail += sizeof(struct context_switch)) {
		const struct context_switch *record =
			(const void *)((char *)watch->page + PAGE + watch->tail % RING_BYTES);
		bool is_out = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;

		if (is_out && watch->running_since_ns)
			watch->total_ns += record->time_ns - watch->running_since_ns;
		watch->running_since_ns = is_out ? 0 : record->time_ns;
		watch->is_asleep = is_out && !(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
		watch->has_slept |= watch->is_asleep;
	}
	return watch->total_ns - MIN(before, watch->total_ns);
}
