/*
 * A guest's device threads, as one server. They run at its VCPUs' priority until they have together used
 * their budget for the period, and then on idle time. They have no slot, so they cannot take a neighbour's.
 */
#ifndef HOST_DEVICES_H
#define HOST_DEVICES_H

#include "host/protocol.h"
#include "host/undo.h"

enum { MAX_DEVICE_THREADS = 128 };

/* It starts out zeroed. Only its CPU's dispatcher, or a holder of that one's lock, may use it. */
struct devices {
	struct vpmu_reservation bound;
	int priority;
	uint64_t deadline_ns, used_ns;
	bool is_spent;
	size_t count;
	pid_t threads[MAX_DEVICE_THREADS];
	int timers[MAX_DEVICE_THREADS];
};

/*
 * Lists the monitor's other threads, and those of the processes that it has started, such as virtiofsd, and
 * saves how they are scheduled. Returns how many there are.
 */
size_t devices_find(const struct guest *guest, struct undo *undo, pid_t devices[MAX_DEVICE_THREADS]);
/* Makes these its threads, on that CPU. Their timers signal the listener. */
void devices_set(struct devices *devices, const pid_t *threads, size_t count, int cpu, pid_t listener);
/*
 * Charges the timer's expiry, if it is one of theirs. Returns when they next need attention, unless a timer
 * expires or the bound changes first.
 */
uint64_t devices_serve(struct devices *devices, int timer, uint64_t now);

#endif
