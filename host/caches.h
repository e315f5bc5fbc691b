/* The host's last-level caches. */
#ifndef HOST_CACHES_H
#define HOST_CACHES_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_CACHES = 64 };
/* The same on every x86 processor. */
enum { LINE_BYTES = 64 };

struct cache {
	uint64_t bytes;
	unsigned id; /* the kernel's number for it */
	cpu_set_t cpus;
};

/* Returns how many there are; 0 if the host does not say. */
size_t caches_find(struct cache caches[MAX_CACHES]);
/* The cache of the CPU that a thread was last on, or `otherwise`. */
size_t caches_locate(const struct cache *caches, size_t count, pid_t thread, size_t otherwise);

#endif
