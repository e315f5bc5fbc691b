/* The host's own PMU, as Linux perf events offer it. */
#ifndef VPMU_HOST_H
#define VPMU_HOST_H

#include <stdbool.h>
#include <sys/types.h>
#include <vpmu/error.h>
#include <vpmu/source.h>

struct vpmu_host {
	enum vpmu_family family;
	/* EAX of CPUID leaf 1. */
	uint32_t signature;
	/* The host's raw code for each meaning; 0 where it has none. */
	uint64_t codes[VPMU_MEANINGS];
	/* How many events of any kind a guest can count exactly at once. */
	unsigned counters;
	/* How many of instructions, cycles and reference cycles, in that order, it can count besides. */
	unsigned fixed_counters;
};

enum vpmu_access {
	VPMU_ACCESS_OK,
	VPMU_ACCESS_NO_COUNTERS, /* the hardware has none, or none that we know how to use */
	VPMU_ACCESS_DENIED,
};

/* Fills in the family, the signature and the codes from CPUID alone. */
void vpmu_host_identify(struct vpmu_host *host);

/*
 * Identifies the host and tries its counters, leaving `reserved` of them, and the NMI watchdog's, out of
 * the guest's share. Unless all is well, the error says why, and the host has no codes and no counters.
 */
enum vpmu_access vpmu_host_probe(struct vpmu_host *host, unsigned reserved, struct vpmu_error *error);

enum {
	VPMU_OPEN_GUEST_ONLY = 1,
	VPMU_OPEN_PINNED = 2,   /* hold a counter all the time, or fail */
	VPMU_OPEN_SAMPLING = 4, /* accept PERF_EVENT_IOC_PERIOD */
	VPMU_OPEN_DISABLED = 8,
};

/*
 * Opens a perf event on a thread (cpu -1) or a CPU (thread -1). Reading it gives the count, the time
 * enabled and the time running. Returns the descriptor, or -1 with errno; ENOENT is "no such event".
 */
int vpmu_host_open(const struct vpmu_host *host, const struct vpmu_event *event, unsigned flags, pid_t thread,
                   int cpu);

/*
 * A source that counts the calling thread's guest mode with perf events. It wakes the thread with the
 * signal, which must make the monitor leave the guest and call vpmu_pmu_poll. The host must outlive it.
 */
struct vpmu_source *vpmu_perf_source(const struct vpmu_host *host, int signal, struct vpmu_listener listener,
                                     struct vpmu_error *error);

#endif
