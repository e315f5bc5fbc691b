/*
 * The baseline for cache floors: a fixed cap on one VCPU's misses in each period, whoever they harm, as
 * MemGuard sets. What it takes beyond the cap comes out of the next periods.
 *
 *   miss-cap THREAD MISSES PERIOD_US
 */
#include "base/macros.h"
#include "host/meter.h"
#include "host/threads.h"
#include "host/worker.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct cap {
	pid_t thread;
	struct meter meter;
	int64_t misses, left;
	uint64_t period_ns, due_ns;
	bool is_held;
};

static uint64_t regulate(void *context, int fd)
{
	struct cap *cap = context;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	(void)fd;
	cap->left -= (int64_t)meter_advance(&cap->meter, 0).count;
	if (now >= cap->due_ns) {
		cap->left = MIN(cap->left, 0) + cap->misses;
		cap->due_ns = roundup(now + 1, cap->period_ns);
	}
	if (cap->left > 0)
		ioctl(cap->meter.fd, PERF_EVENT_IOC_PERIOD, &cap->left);
	if (cap->is_held != (cap->left <= 0))
		cap->is_held = cap->is_held ? !thread_release(cap->thread) : !thread_hold(cap->thread);
	return cap->due_ns;
}

int main(int argc, char **argv)
{
	static const struct vpmu_event misses = { .meaning = VPMU_LLC_MISSES,
		                                  .rings = VPMU_USER | VPMU_KERNEL };
	struct vpmu_host host;

	if (argc != 4) {
		fputs("Usage: miss-cap THREAD MISSES PERIOD_US\n", stderr);
		return 2;
	}
	struct cap cap = { .thread = (pid_t)strtol(argv[1], NULL, 10),
		           .misses = strtol(argv[2], NULL, 10),
		           .period_ns = strtoul(argv[3], NULL, 10) * NS_PER_US };
	struct worker worker = { .round = regulate, .context = &cap };

	vpmu_host_identify(&host);
	int fd = vpmu_host_open(&host, &misses, VPMU_OPEN_GUEST_ONLY | VPMU_OPEN_PINNED | VPMU_OPEN_SAMPLING,
	                        cap.thread, -1);

	cap.meter.fd = fd;
	if (fd < 0 || worker_start(&worker, "cap", PRIORITY_WARDEN, -1) ||
	    fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, worker.id }) ||
	    fcntl(fd, F_SETSIG, WORKER_SIGNAL) || fcntl(fd, F_SETFL, O_ASYNC)) {
		perror("miss-cap");
		return 1;
	}
	puts("ready");
	fflush(stdout);
	return pause();
}
