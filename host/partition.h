/*
 * Cache floors by hardware, through resctrl's cache allocation. Best-effort VCPUs go in one group that may
 * not fill the top ways. Everything else keeps the whole cache, so a floor is not also a ceiling.
 */
#ifndef HOST_PARTITION_H
#define HOST_PARTITION_H

#include "host/caches.h"

#include <stdbool.h>

/* Keeps floors[i] bytes of each cache from the group. Returns false, and leaves no group, where it cannot. */
bool partition_set(const char *root, const struct cache *caches, size_t count, const uint64_t *floors);
/* This takes a thread out of its monitoring group, so it refuses one that is in someone else's group. */
bool partition_confine(const char *root, pid_t thread);
/* Returns a thread to the default group. */
void partition_release(const char *root, pid_t thread);
/* Its threads go back to the default group, and the monitoring groups under it are removed. */
void partition_remove(const char *root);

#endif
