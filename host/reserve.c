#include "host/reserve.h"

#include "base/io.h"
#include "host/threads.h"

#include <unistd.h>

static void *try_rights(void *argument)
{
	struct vpmu_error *error = argument;
	int clock = -1;

	if (thread_set_class(0, SCHED_FIFO, PRIORITY_DISPATCHER) || thread_set_class(0, SCHED_IDLE, 0) ||
	    thread_set_class(0, SCHED_FIFO, 1))
		vpmu_fail(error,
		          "a reservation needs real-time rights, which this process lacks; run as root, with "
		          "CAP_SYS_NICE, or with the limits rtprio %d and nice 0 in limits.conf",
		          PRIORITY_DISPATCHER);
	else if ((clock = thread_open_timer(0, gettid(), SIGIO)) < 0)
		vpmu_fail(error,
		          "a reservation needs perf's task clock (%m); run as root, or with CAP_PERFMON, or "
		          "'sysctl kernel.perf_event_paranoid=1'");
	close_fd(&clock);
	return NULL;
}

int reserve_check(struct vpmu_error *error)
{
	pthread_t thread;

	*error->text = '\0';
	if (start_thread(&thread, "rights", try_rights, error))
		return vpmu_fail(error, "cannot start a thread: %m; raise 'ulimit -u'");
	pthread_join(thread, NULL);
	return *error->text ? -1 : 0;
}
