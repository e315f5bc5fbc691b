#include "host/worker.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/threads.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Writing a page over itself makes it our own. FUSE and NFS drop a file's pages even when they are locked. */
static int copy_code(struct dl_phdr_info *object, size_t size, void *memory)
{
	bool is_used = !*object->dlpi_name || strstr(object->dlpi_name, "/libc.");
	char page[PAGE];

	(void)size;
	for (const Elf64_Phdr *part = object->dlpi_phdr;
	     is_used && part < object->dlpi_phdr + object->dlpi_phnum; part++) {
		uintptr_t start = object->dlpi_addr + part->p_vaddr;

		if (part->p_type != PT_LOAD || part->p_flags & PF_W)
			continue;
		for (off_t at = (off_t)(start & -PAGE); at < (off_t)(start + part->p_filesz); at += PAGE)
			if (pread(*(int *)memory, page, PAGE, at) != PAGE ||
			    pwrite(*(int *)memory, page, PAGE, at) != PAGE)
				return 1;
	}
	return 0;
}

static void copy_all_code(void)
{
	int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

	dl_iterate_phdr(copy_code, &memory);
	close_fd(&memory);
}

/* A page fault would wait for the host's own threads, and those for the VCPU that we were about to demote. */
static void keep_resident(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, copy_all_code);
	mlockall(MCL_CURRENT | MCL_ONFAULT);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	sigset_t signals;
	siginfo_t info;

	sigemptyset(&signals);
	sigaddset(&signals, WORKER_SIGNAL);
	sigaddset(&signals, SIGIO); /* sent instead when the queue is full */
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	worker->id = gettid();
	sem_post(&worker->ready);
	for (int fd = -1;;) {
		worker_lock(worker);
		uint64_t due = worker->stopping ? 0 : worker->round(worker->context, fd);

		worker_unlock(worker);
		if (!due)
			return NULL;
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		struct timespec wait = ns_to_timespec(due > now ? MIN(due - now, 3600 * NS_PER_S) : 0);

		fd = sigtimedwait(&signals, &info, &wait) == WORKER_SIGNAL && info.si_code > 0 ? info.si_fd
		                                                                               : -1;
	}
}

int worker_start(struct worker *worker, const char *name, int priority, int cpu)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&worker->lock, &attributes);
	sem_init(&worker->ready, 0, 0);
	if (start_thread(&worker->thread, name, work, worker))
		return -1;
	while (sem_wait(&worker->ready))
		continue;
	keep_resident();
	return cpu >= 0 && thread_pin(worker->id, cpu) ? -1
	                                               : thread_set_class(worker->id, SCHED_FIFO, priority);
}

void worker_stop(struct worker *worker)
{
	if (!worker->thread)
		return;
	worker_lock(worker);
	worker->stopping = true;
	worker_wake(worker);
	worker_unlock(worker);
	pthread_join(worker->thread, NULL);
}

void worker_lock(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
}

void worker_unlock(struct worker *worker)
{
	pthread_mutex_unlock(&worker->lock);
}

void worker_wake(struct worker *worker)
{
	pthread_kill(worker->thread, WORKER_SIGNAL);
}
