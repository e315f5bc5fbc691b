/* A real-time thread that works in rounds, and the lock on what it works on. */
#ifndef HOST_WORKER_H
#define HOST_WORKER_H

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Begins a round at once. As a real-time signal, it says which descriptor sent it. */
#define WORKER_SIGNAL SIGRTMIN

struct worker {
	/* Called with the lock held, and the descriptor that signalled or -1. Returns when the next is due.
	 */
	uint64_t (*round)(void *context, int fd);
	void *context;
	pthread_mutex_t lock; /* lends the worker's priority to whoever holds it */
	pthread_t thread;
	pid_t id;
	sem_t ready;
	bool stopping;
};

/* A CPU of -1 is any. Returns -1 with errno on failure. Stop it in either case. */
int worker_start(struct worker *worker, const char *name, int priority, int cpu);
void worker_stop(struct worker *worker);
void worker_lock(struct worker *worker);
void worker_unlock(struct worker *worker);
void worker_wake(struct worker *worker);

#endif
