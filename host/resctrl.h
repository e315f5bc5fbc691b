/* Occupancy as hardware measures it, through the kernel's resctrl file system. */
#ifndef HOST_RESCTRL_H
#define HOST_RESCTRL_H

#include "host/caches.h"

#include <limits.h>
#include <stdbool.h>

#define RESCTRL_ROOT "/sys/fs/resctrl"
/* Of the names of our groups. */
#define RESCTRL_PREFIX "vpmu-"

/* The names of a thread's groups. The default ones have none. */
struct membership {
	char control[NAME_MAX + 1], monitoring[NAME_MAX + 1];
};

struct membership resctrl_membership(pid_t thread);

/* One thread's monitoring group. */
struct monitor;

/* Removes the groups of an earlier accountant of this user's, which was killed before it could. */
void resctrl_sweep(const char *root);
/* Returns NULL where occupancy is not monitored, no monitoring ID is left, or the thread has a monitor. */
struct monitor *resctrl_watch(const char *root, pid_t thread);
/* Gives the thread's bytes in each cache. Returns false when the hardware has no figure. */
bool resctrl_read(const struct monitor *monitor, const struct cache *caches, size_t count, double *bytes);
void resctrl_release(struct monitor *monitor);

#endif
