/* A timer that signals the thread that made it. */
#ifndef VPMU_SOURCES_WAKER_H
#define VPMU_SOURCES_WAKER_H

#include "base/macros.h"

#include <signal.h>
#include <unistd.h>
#include <vpmu/error.h>

/* A NULL timer is one for which there was no memory. */
static inline int waker_create(timer_t *timer, int signal, struct vpmu_error *error)
{
	struct sigevent wake = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };

	wake._sigev_un._tid = gettid();
	if (timer && timer_create(CLOCK_MONOTONIC, &wake, timer) == 0)
		return 0;
	vpmu_fail(error, "cannot make a timer for the counters (%m); raise 'ulimit -i' or free some memory");
	return -1;
}

/* A delay of 0 stops it. */
static inline void waker_set(timer_t timer, uint64_t delay_ns, uint64_t period_ns)
{
	timer_settime(timer, 0, &(struct itimerspec){ ns_to_timespec(period_ns), ns_to_timespec(delay_ns) },
	              NULL);
}

#endif
