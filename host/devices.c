/* Each thread's timer expires once for each quantum that it runs, so idle devices cost nothing. */
#include "host/devices.h"

#include "base/macros.h"
#include "host/threads.h"
#include "host/worker.h"

#include <unistd.h>

#define QUANTUM_NS (250 * NS_PER_US)

static void apply(const struct devices *devices, size_t index)
{
	bool idle = devices->is_spent;

	thread_set_class(devices->threads[index], idle ? SCHED_IDLE : SCHED_FIFO,
	                 idle ? 0 : devices->priority);
	thread_set_timer(devices->timers[index], idle ? 0 : QUANTUM_NS);
}

void devices_set(struct devices *devices, const pid_t *threads, size_t count, int cpu, pid_t listener)
{
	for (size_t i = devices->count; i--;) {
		if (threads_have(threads, count, devices->threads[i]))
			continue;
		close(devices->timers[i]);
		devices->threads[i] = devices->threads[--devices->count];
		devices->timers[i] = devices->timers[devices->count];
	}
	for (size_t i = 0; i < count && devices->count < MAX_DEVICE_THREADS; i++) {
		if (threads_have(devices->threads, devices->count, threads[i]) || thread_pin(threads[i], cpu))
			continue;
		devices->threads[devices->count] = threads[i];
		devices->timers[devices->count] = thread_open_timer(threads[i], listener, WORKER_SIGNAL);
		if (devices->timers[devices->count] >= 0)
			apply(devices, devices->count++);
	}
}

/* What the last quantum takes beyond the budget comes out of the next periods'. */
uint64_t devices_serve(struct devices *devices, int timer, uint64_t now)
{
	if (!devices->count)
		return UINT64_MAX;
	if (now >= devices->deadline_ns) {
		uint64_t periods = (now - devices->deadline_ns) / devices->bound.period_ns + 1;

		devices->used_ns -= MIN(devices->used_ns, periods * devices->bound.budget_ns);
		devices->deadline_ns += periods * devices->bound.period_ns;
	}
	for (size_t i = 0; i < devices->count && timer >= 0; i++)
		devices->used_ns += devices->timers[i] == timer ? QUANTUM_NS : 0;
	if (devices->is_spent != (devices->used_ns >= devices->bound.budget_ns)) {
		devices->is_spent = !devices->is_spent;
		for (size_t i = 0; i < devices->count; i++)
			apply(devices, i);
	}
	return devices->is_spent ? devices->deadline_ns : UINT64_MAX;
}
