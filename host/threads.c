#include "host/threads.h"

#include "base/io.h"
#include "base/macros.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct path {
	char text[80];
};

static struct path path_of(pid_t thread, const char *file)
{
	struct path path;

	snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", thread, thread, file);
	return path;
}

size_t threads_list(pid_t process, pid_t *threads, size_t room)
{
	DIR *directory = opendir(path_of(process, "..").text);
	size_t count = 0;

	if (!directory)
		return 0;
	for (struct dirent *entry; count < room && (entry = readdir(directory));)
		if (*entry->d_name != '.')
			threads[count++] = (pid_t)strtol(entry->d_name, NULL, 10);
	closedir(directory);
	return count;
}

bool threads_have(const pid_t *threads, size_t count, pid_t thread)
{
	while (count && threads[count - 1] != thread)
		count--;
	return count;
}

char *thread_read(pid_t thread, const char *file, char *text, size_t size)
{
	return read_text(path_of(thread, file).text, text, size);
}

int thread_open(pid_t thread, const char *file)
{
	return open(path_of(thread, file).text, O_RDONLY | O_CLOEXEC);
}

int thread_last_cpu(pid_t thread)
{
	enum { FIELDS_FROM_NAME_TO_CPU = 37 };
	char text[1024];
	const char *field = strrchr(thread_read(thread, "stat", text, sizeof text), ')');

	for (int i = 0; field && i < FIELDS_FROM_NAME_TO_CPU; i++)
		field = strchr(field + 1, ' ');
	return field ? (int)strtol(field, NULL, 10) : -1;
}

int thread_set_class(pid_t thread, int policy, int priority)
{
	/*
	 * The fair class remembers how far ahead a thread is, in units of its weight, but converts that only
	 * when the weight changes within the class. Going straight to SCHED_IDLE would wipe the debt in every
	 * period.
	 */
	if (policy == SCHED_IDLE)
		sched_setscheduler(thread, SCHED_BATCH | SCHED_RESET_ON_FORK, &(struct sched_param){ 0 });
	return sched_setscheduler(thread, policy | SCHED_RESET_ON_FORK, &(struct sched_param){ priority });
}

int thread_pin(pid_t thread, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(thread, sizeof set, &set);
}

int thread_open_timer(pid_t thread, pid_t listener, int signal)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
		                        .size = sizeof attr,
		                        .config = PERF_COUNT_SW_TASK_CLOCK,
		                        .sample_period = NS_PER_S,
		                        .disabled = true };
	int timer = (int)syscall(SYS_perf_event_open, &attr, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (timer >= 0 && (fcntl(timer, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, listener }) ||
	                   fcntl(timer, F_SETSIG, signal) || fcntl(timer, F_SETFL, O_ASYNC)))
		close_fd(&timer);
	return timer;
}

void thread_set_timer(int timer, uint64_t period_ns)
{
	if (period_ns)
		ioctl(timer, PERF_EVENT_IOC_PERIOD, &period_ns);
	ioctl(timer, period_ns ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int thread_hold(pid_t thread)
{
	if (ptrace(PTRACE_SEIZE, thread, NULL, NULL))
		return -1;
	ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
	return 0;
}

bool thread_release(pid_t thread)
{
	int status;
	pid_t found = waitpid(thread, &status, __WALL | WNOHANG);

	if (found <= 0 || !WIFSTOPPED(status))
		return found != 0;
	/* It may have stopped on its way to a signal, which it must still get. */
	uintptr_t signal = status >> 16 ? 0 : WSTOPSIG(status);

	return ptrace(PTRACE_DETACH, thread, NULL, (void *)signal) == 0;
}
