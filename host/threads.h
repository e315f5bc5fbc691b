/* Any process's threads, as /proc and the scheduling calls show them. A failure returns -1 with errno. */
#ifndef HOST_THREADS_H
#define HOST_THREADS_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* SCHED_FIFO priorities, all below the kernel's interrupt threads. */
enum { PRIORITY_WARDEN = 1, PRIORITY_SHORTEST_PERIOD = 47, PRIORITY_SLOT, PRIORITY_DISPATCHER };

/* Fills in as many of a process's threads as fit, and returns how many. */
size_t threads_list(pid_t process, pid_t *threads, size_t room);
bool threads_have(const pid_t *threads, size_t count, pid_t thread);
/* Reads one of a thread's files into a string, which is empty on failure. */
char *thread_read(pid_t thread, const char *file, char *text, size_t size);
int thread_open(pid_t thread, const char *file);
int thread_last_cpu(pid_t thread);

/* Threads that it starts do not inherit a real-time policy. */
int thread_set_class(pid_t thread, int policy, int priority);
int thread_pin(pid_t thread, int cpu);
/*
 * Opens a stopped timer that runs while the thread does, and sends the signal to `listener` each time that it
 * expires. POSIX CPU-time timers fire only on the tick; this one is perf's task clock.
 */
int thread_open_timer(pid_t thread, pid_t listener, int signal);
/* Sets the timer going with that period, or stops it for 0. */
void thread_set_timer(int timer, uint64_t period_ns);

/*
 * Keeps one thread off the CPU, with ptrace: unlike a signal or a freezer, that stops no other thread, and
 * the kernel undoes it when the holder dies. The same thread must hold and release.
 */
int thread_hold(pid_t thread);
/* Returns false if the thread has yet to run far enough to stop, so that the call must be repeated. */
bool thread_release(pid_t thread);

#endif
