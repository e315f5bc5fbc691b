/* Where VCPUs run. */
#ifndef HOST_PLACEMENT_H
#define HOST_PLACEMENT_H

#include "host/resident.h"

/* Admits a new seat's reservation and floor, and chooses its CPU. A refusal says what would fit. */
int place_seat(const struct seating *seating, struct seat *seat, struct vpmu_error *error);
/* The share of a CPU that its reservations need. */
double place_load(const struct seating *seating, int cpu);
/* The bytes of floors that are booked in each cache. */
void place_floors(const struct seating *seating, uint64_t floors[MAX_CACHES]);
/* Sets the affinity of a seat without a reservation. Returns -1 with errno on failure. */
int place_apply(const struct seating *seating, const struct seat *seat);

#endif
