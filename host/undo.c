#include "host/undo.h"

#include "base/io.h"
#include "host/partition.h"
#include "host/resctrl.h"
#include "host/threads.h"
#include "host/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_RECORDS = 16384, MAX_THREADS = 1024 };

struct record {
	pid_t guest; /* 0 for a free record; written last, since the writer may be killed */
	pid_t process, thread;
	int policy;
	struct sched_param priority;
	cpu_set_t cpus;
};

struct undo {
	int listener, line;
	pid_t guard;
	/*
	 * A killed accountant's line closes only when its last thread has run, which a VCPU that is left
	 * spinning can put off for a second. This thread outranks it, and its death frees the mutex.
	 */
	struct worker lifeline;
	pthread_mutex_t alive;
	bool is_alive;
	size_t used;
	struct record records[MAX_RECORDS];
};

static const struct record *find(const struct undo *undo, pid_t thread)
{
	for (size_t i = 0; i < undo->used; i++)
		if (undo->records[i].guest && undo->records[i].thread == thread)
			return &undo->records[i];
	return NULL;
}

static void restore_process(const struct undo *undo, const struct record *leader)
{
	pid_t threads[MAX_THREADS];

	for (size_t i = threads_list(leader->process, threads, MAX_THREADS); i--;) {
		const struct record *own = find(undo, threads[i]), *record = own ? own : leader;

		/* Without CAP_SYS_NICE, the flag that we set cannot be cleared. */
		if (sched_setscheduler(threads[i], record->policy, &record->priority))
			sched_setscheduler(threads[i], record->policy | SCHED_RESET_ON_FORK,
			                   &record->priority);
		sched_setaffinity(threads[i], sizeof record->cpus, &record->cpus);
	}
}

void undo_restore(struct undo *undo, pid_t guest)
{
	for (size_t i = 0; i < undo->used; i++)
		if (undo->records[i].guest == guest && undo->records[i].thread == undo->records[i].process)
			restore_process(undo, &undo->records[i]);
	for (size_t i = 0; i < undo->used; i++)
		if (undo->records[i].guest == guest)
			undo->records[i].guest = 0;
}

static uint64_t stay_alive(void *context, int fd)
{
	struct undo *undo = context;

	(void)fd;
	if (!undo->is_alive)
		pthread_mutex_lock(&undo->alive);
	__atomic_store_n(&undo->is_alive, true, __ATOMIC_RELEASE);
	return UINT64_MAX;
}

/* Without real-time rights it runs all the same, and nothing is left to outrank. */
static int start_lifeline(struct undo *undo)
{
	pthread_mutexattr_t attributes;

	if (undo->lifeline.thread)
		return 0;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&undo->alive, &attributes);
	undo->lifeline = (struct worker){ .round = stay_alive, .context = undo };
	worker_start(&undo->lifeline, "lifeline", PRIORITY_DISPATCHER, -1);
	while (undo->lifeline.thread && !__atomic_load_n(&undo->is_alive, __ATOMIC_ACQUIRE))
		usleep(100);
	return undo->lifeline.thread ? 0 : -1;
}

static void restore_all(const struct undo *undo)
{
	for (size_t i = 0; i < undo->used; i++)
		if (undo->records[i].guest && undo->records[i].thread == undo->records[i].process)
			restore_process(undo, &undo->records[i]);
}

/* It outranks every VCPU that may be left spinning, and its name survives 'pkill -9 vpmu'. */
static void guard(struct undo *undo, int line)
{
	char byte;

	dup2(undo->listener, STDIN_FILENO);
	dup2(line, STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	setsid();
	prctl(PR_SET_NAME, "sched-guard");
	thread_set_class(0, SCHED_FIFO, PRIORITY_DISPATCHER);
	pthread_mutex_lock(&undo->alive);
	restore_all(undo);
	while (read(STDOUT_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
	restore_all(undo); /* a dispatcher may have had one more turn */
	partition_remove(RESCTRL_ROOT);
}

static int start_guard(struct undo *undo)
{
	int ends[2];

	if (undo->line >= 0 || start_lifeline(undo) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return undo->line;
	pid_t child = fork();

	if (child == 0) {
		close(ends[0]);
		guard(undo, ends[1]);
		_exit(0);
	}
	close(ends[1]);
	if (child < 0)
		close_fd(&ends[0]);
	undo->guard = child;
	return undo->line = ends[0];
}

static void end_guard(struct undo *undo)
{
	close_fd(&undo->line);
	if (undo->guard > 0)
		waitpid(undo->guard, NULL, 0);
	undo->guard = 0;
}

int undo_save(struct undo *undo, pid_t guest, pid_t process)
{
	pid_t threads[MAX_THREADS];
	size_t count = find(undo, process) ? 0 : threads_list(process, threads, MAX_THREADS), at = 0;

	if (start_guard(undo) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		while (at < undo->used && undo->records[at].guest)
			at++;
		if (at == MAX_RECORDS) {
			errno = ENOSPC;
			return -1;
		}
		struct record *record = &undo->records[at];

		undo->used += at == undo->used;
		*record = (struct record){ 0, process, threads[i], .policy = sched_getscheduler(threads[i]) };
		if (!sched_getparam(threads[i], &record->priority) &&
		    !sched_getaffinity(threads[i], sizeof record->cpus, &record->cpus))
			__atomic_store_n(&record->guest, guest, __ATOMIC_RELEASE);
	}
	return 0;
}

int undo_line(const struct undo *undo)
{
	return undo->line;
}

void undo_replace_guard(struct undo *undo)
{
	end_guard(undo);
	start_guard(undo);
}

struct undo *undo_create(int listener)
{
	struct undo *undo =
		mmap(NULL, sizeof *undo, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (undo == MAP_FAILED)
		return NULL;
	undo->listener = listener;
	undo->line = -1;
	return undo;
}

void undo_destroy(struct undo *undo)
{
	if (!undo)
		return;
	worker_stop(&undo->lifeline);
	end_guard(undo);
	munmap(undo, sizeof *undo);
}
