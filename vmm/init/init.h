/* The guest's first process: a static program that prepares the guest and does the monitor's job. */
#ifndef VMM_INIT_INIT_H
#define VMM_INIT_INIT_H

#include "vmm/init/protocol.h"

#include <vpmu/error.h>

/* Each list ends with NULL. */
struct job {
	char **modules, **shares, **variables, **arguments, **directory, **streams;
};

/* Waits a few seconds for a driver to create a device, and opens it. */
int open_device(const char *path, int flags);

int mount_system(struct vpmu_error *error);
int mount_shares(const struct job *job, struct vpmu_error *error);
/* These two return only on failure. */
int boot_from_disk(struct vpmu_error *error);
int supervise(const struct job *job, struct vpmu_error *error);

#endif
