#ifndef HOST_DOMAIN_H
#define HOST_DOMAIN_H

#include <sys/types.h>
#include <vpmu/error.h>

/* Returns the process of a running libvirt domain, or -1. */
pid_t domain_find(const char *name, struct vpmu_error *error);

#endif
