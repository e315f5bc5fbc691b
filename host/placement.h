#ifndef HOST_PLACEMENT_H
#define HOST_PLACEMENT_H

#include "host/protocol.h"

/*
 * Admits a guest's reservation beside those of the others, and fills in guest->cpus. A refusal says what
 * would fit. Together they have at most MAX_HOST_VCPUS.
 */
int place_reservations(struct guest *guest, const struct guest *const *others, size_t count,
                       struct vpmu_error *error);

#endif
