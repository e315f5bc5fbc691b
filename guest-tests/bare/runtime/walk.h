/* A load that misses every cache. The guest needs 64M of memory. */
#ifndef GUEST_TESTS_WALK_H
#define GUEST_TESTS_WALK_H

#include "guest-tests/bare/runtime/runtime.h"

enum { WALK_START = 16 << 20, WALK_BYTES = 8 << 20, WALK_LINES = WALK_BYTES / 64 };

static inline uint64_t walk(uint64_t passes)
{
	while (passes--)
		for (uintptr_t at = WALK_START; at < WALK_START + WALK_BYTES; at += 64)
			*(volatile char *)at = 1;
	return 0;
}

static inline void check_walk(const char *what, uint64_t misses)
{
	check_range(what, misses, WALK_LINES * 97 / 100, WALK_LINES * 103 / 100);
}

#endif
