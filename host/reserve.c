/*
 * A VCPU with budget left runs as SCHED_FIFO, and without as SCHED_IDLE. SCHED_DEADLINE cannot be pinned
 * without carving up the host's cpusets, and never runs a thread past its budget.
 */
#include "host/reserve.h"

#include "base/io.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above every reservation, and below the kernel's interrupt threads. */
enum { KEEPER_PRIORITY = 49 };

#define SPENT_SIGNAL SIGUSR2

/* One VCPU's. Its keeper is a thread on the same CPU. */
struct server {
	const struct reserve *reserve;
	pid_t thread;
	int cpu;
	int clock;
	pthread_t keeper;
	sem_t ready;
	int failure; /* an errno */
};

struct reserve {
	struct vpmu_reservation reservation;
	atomic_bool stopping;
	struct server servers[MAX_GUEST_VCPUS];
};

static int set_class(pid_t thread, int policy, int priority)
{
	return sched_setscheduler(thread, policy | SCHED_RESET_ON_FORK, &(struct sched_param){ priority });
}

static int pin(pid_t thread, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(thread, sizeof set, &set);
}

/* POSIX CPU-time timers fire only on the tick. perf's task clock has a precise timer that runs with its
 * thread. */
static int open_clock(pid_t thread)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof attr,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = NS_PER_S,
	};

	return (int)syscall(SYS_perf_event_open, &attr, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static void *try_rights(void *argument)
{
	struct vpmu_error *error = argument;
	int clock = -1;

	if (set_class(0, SCHED_FIFO, KEEPER_PRIORITY) || set_class(0, SCHED_IDLE, 0) ||
	    set_class(0, SCHED_FIFO, 1))
		vpmu_fail(
			error,
			"a reservation needs real-time rights, which this process lacks; run as root, or with "
			"CAP_SYS_NICE");
	else if ((clock = open_clock(0)) < 0)
		vpmu_fail(error,
		          "a reservation needs perf's task clock (%m); run as root, or with CAP_PERFMON, or "
		          "'sysctl kernel.perf_event_paranoid=0'");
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

static uint64_t run_time(const struct server *server)
{
	uint64_t ns = 0;

	return read(server->clock, &ns, sizeof ns) == sizeof ns ? ns : 0;
}

/* Returns false if the VCPU's thread has gone. */
static bool serve_period(struct server *server, const sigset_t *spent)
{
	const struct vpmu_reservation *reservation = &server->reserve->reservation;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), end = roundup(now + 1, reservation->period_ns);
	uint64_t left = reservation->budget_ns, limit = run_time(server) + left;

	ioctl(server->clock, PERF_EVENT_IOC_PERIOD, &left);
	if (set_class(server->thread, SCHED_FIFO, vpmu_reservation_priority(reservation->period_ns)))
		return false;
	while ((now = clock_ns(CLOCK_MONOTONIC)) < end && !atomic_load(&server->reserve->stopping)) {
		struct timespec wait = ns_to_timespec(end - now);

		if (!left) {
			nanosleep(&wait, NULL);
		} else if (sigtimedwait(spent, NULL, &wait) > 0) {
			uint64_t used = run_time(server);

			left = used < limit ? limit - used : 0; /* the signal may be from the period before */
			if (left)
				ioctl(server->clock, PERF_EVENT_IOC_PERIOD, &left);
			else
				set_class(server->thread, SCHED_IDLE, 0);
		}
	}
	return true;
}

static void *keep(void *argument)
{
	struct server *server = argument;
	struct f_owner_ex owner = { F_OWNER_TID, gettid() };
	sigset_t spent;

	sigemptyset(&spent);
	sigaddset(&spent, SPENT_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &spent, NULL);
	int clock = open_clock(server->thread);
	bool well = clock >= 0 && !fcntl(clock, F_SETOWN_EX, &owner) &&
	            !fcntl(clock, F_SETSIG, SPENT_SIGNAL) && !fcntl(clock, F_SETFL, O_ASYNC) &&
	            !pin(0, server->cpu) && !set_class(0, SCHED_FIFO, KEEPER_PRIORITY);

	server->clock = clock;
	server->failure = well ? 0 : errno;
	sem_post(&server->ready);
	while (well && !atomic_load(&server->reserve->stopping))
		well = serve_period(server, &spent);
	close_fd(&clock);
	return NULL;
}

static int start_server(struct server *server, struct vpmu_error *error)
{
	if (server->cpu >= 0 && pin(server->thread, server->cpu))
		return vpmu_fail(error, "cannot pin a VCPU to CPU %d: %m; choose another with --pin",
		                 server->cpu);
	if (!server->reserve->reservation.budget_ns)
		return 0;
	sem_init(&server->ready, 0, 0);
	if (start_thread(&server->keeper, "reserve", keep, server) == 0) {
		while (sem_wait(&server->ready))
			continue;
		errno = server->failure;
	}
	return errno ? vpmu_fail(error, "cannot start a reservation on CPU %d: %m; see 'vpmu doctor'",
	                         server->cpu)
	             : 0;
}

struct reserve *reserve_start(const struct guest *guest, struct vpmu_error *error)
{
	struct reserve *reserve = calloc(1, sizeof *reserve);

	if (!reserve) {
		vpmu_fail(error, "no memory for the reservations; free some");
		return NULL;
	}
	reserve->reservation = guest->reservation;
	for (uint32_t i = 0; i < guest->vcpus; i++) {
		reserve->servers[i] = (struct server){ .reserve = reserve,
			                               .thread = guest->threads[i],
			                               .cpu = guest->cpus[i] };
		if (start_server(&reserve->servers[i], error)) {
			reserve_stop(reserve);
			return NULL;
		}
	}
	return reserve;
}

void reserve_stop(struct reserve *reserve)
{
	if (!reserve)
		return;
	atomic_store(&reserve->stopping, true);
	for (size_t i = 0; i < MAX_GUEST_VCPUS && reserve->servers[i].keeper; i++) {
		kick_and_join(reserve->servers[i].keeper);
		set_class(reserve->servers[i].thread, SCHED_OTHER, 0);
	}
	free(reserve);
}
