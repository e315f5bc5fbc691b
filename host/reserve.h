/* Pins VCPU threads, and gives them their reservations. */
#ifndef HOST_RESERVE_H
#define HOST_RESERVE_H

#include "host/protocol.h"

/* Whether this process has the rights that a reservation needs. */
int reserve_check(struct vpmu_error *error);

struct reserve;

/* The guest has been admitted. The reservations last until reserve_stop, or the end of the process. */
struct reserve *reserve_start(const struct guest *guest, struct vpmu_error *error);
void reserve_stop(struct reserve *reserve);

#endif
