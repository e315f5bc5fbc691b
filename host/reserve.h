/* The rights that reservations and cache floors need. */
#ifndef HOST_RESERVE_H
#define HOST_RESERVE_H

#include "host/protocol.h"

/* Whether this process has the rights that a reservation needs. */
int reserve_check(struct vpmu_error *error);

#endif
