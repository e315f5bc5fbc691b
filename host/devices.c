/* Each thread's timer expires once for each quantum that it runs, so idle devices cost nothing. */
#include "host/devices.h"

#include "base/macros.h"
#include "host/threads.h"
#include "host/worker.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUANTUM_NS (250 * NS_PER_US)

enum { MAX_PROCESSES = 8 };

static bool is_device(const struct guest *guest, pid_t thread)
{
	char name[32];

	if (threads_have(guest->threads, guest->vcpus, thread))
		return false;
	/* Our own monitor's first thread and its deputy serve no device. */
	return guest->is_attached ||
	       (thread != guest->process &&
	        strcmp(thread_read(thread, "comm", name, sizeof name), MEMBER_THREAD "\n") != 0);
}

size_t devices_find(const struct guest *guest, struct undo *undo, pid_t devices[MAX_DEVICE_THREADS])
{
	pid_t processes[MAX_PROCESSES] = { guest->process }, threads[MAX_GUEST_VCPUS + MAX_DEVICE_THREADS];
	size_t known = 1, count = 0;
	char children[256];

	for (size_t i = 0; i < known && !undo_save(undo, guest->process, processes[i]); i++) {
		for (size_t at = threads_list(processes[i], threads, COUNT_OF(threads));
		     at-- && count < MAX_DEVICE_THREADS;)
			if (is_device(guest, threads[at]))
				devices[count++] = threads[at];
		char *rest = thread_read(processes[i], "children", children, sizeof children);

		while (known < MAX_PROCESSES && (processes[known] = (pid_t)strtol(rest, &rest, 10)) > 0)
			known++;
	}
	return count;
}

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
