/* The host's last-level caches. */
#ifndef HOST_CACHES_H
#define HOST_CACHES_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_CACHES = 64 };

struct cache {
	uint64_t bytes;
	unsigned line_bytes;
	cpu_set_t cpus;
};

/* Returns how many there are; 0 if the host does not say. */
size_t caches_find(struct cache caches[MAX_CACHES]);

#endif
