/*
 * The rights that a monitor gives up on its way to running a guest. Each call acts on the calling thread,
 * and on the threads and processes that it starts from then on.
 */
#ifndef VMM_CONFINE_RIGHTS_H
#define VMM_CONFINE_RIGHTS_H

#include <vpmu/host.h>

/* These two use Landlock, and do nothing on a kernel that is without it. */

/* Signals reach only this process and those that it will start. This takes Linux 6.12. */
int rights_keep_signals_in(struct vpmu_error *error);
/* No file opens for reading but libraries, the kernel's settings and this process's own entries in /proc. */
int rights_give_up_files(struct vpmu_error *error);
/* Says how far these go on this kernel, to follow "the monitor runs under seccomp,". */
const char *rights_describe(void);

/* The capability, if any, that this thread needs in order to count a guest's events. */
uint64_t rights_for_counting(const struct vpmu_host *host);
/* Drops every capability outside the set, for good. */
int rights_keep_only(uint64_t capabilities, struct vpmu_error *error);

#endif
