/*
 * How long a thread has run and whether it has slept, without a system call: perf notes each of its context
 * switches in memory that we share. Time in traps and interrupts counts as the thread's.
 */
#ifndef HOST_STOPWATCH_H
#define HOST_STOPWATCH_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct stopwatch {
	int fd;
	struct perf_event_mmap_page *page;
	uint64_t tail, total_ns;
	uint64_t running_since_ns; /* 0 if it is off the CPU */
	bool is_asleep;            /* it left the CPU of its own accord, and has not run since */
	bool has_slept;            /* for the caller to clear */
};

/* Returns -1 with errno on failure. Close it in either case. */
int stopwatch_open(struct stopwatch *watch, pid_t thread);
void stopwatch_close(struct stopwatch *watch);
/* Returns the time that it has run since the last call. Call it on the one CPU that the thread may use. */
uint64_t stopwatch_lap(struct stopwatch *watch);

#endif
