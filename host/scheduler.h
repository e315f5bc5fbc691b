/* The accountant's scheduler: it seats VCPUs, in the ledger too, and feeds their occupancy to its parts. */
#ifndef HOST_SCHEDULER_H
#define HOST_SCHEDULER_H

#include "host/ledger.h"
#include "host/resident.h"
#include "host/undo.h"

struct scheduler;

struct scheduler *scheduler_create(struct ledger *ledger, struct undo *undo);
/* Everyone has left. */
void scheduler_destroy(struct scheduler *scheduler);

/*
 * Seats one of resident->guest's VCPUs, with the reservation and floor that the guest asks for unless it is
 * `best_effort`. On success it takes the meters, which may be NULL.
 */
int scheduler_seat(struct scheduler *scheduler, struct resident *resident, uint32_t vcpu, const int *meters,
                   bool best_effort, struct vpmu_error *error);
void scheduler_unseat(struct scheduler *scheduler, struct resident *resident, uint32_t vcpu);
/* Unseats all of its VCPUs, and puts its threads back as they were. */
void scheduler_dismiss(struct scheduler *scheduler, struct resident *resident);

/* Whether scheduler_review has anything to do. */
bool scheduler_is_busy(const struct scheduler *scheduler);
/* Tells the ledger how each VCPU has been served. */
void scheduler_report(struct scheduler *scheduler);
/* Acts on a fresh snapshot. Call it about ten times a second. */
void scheduler_review(struct scheduler *scheduler, const struct snapshot *snapshot);
/* The ledger counts each seat as a guest's only VCPU. This gives them their numbers. */
void scheduler_number(const struct scheduler *scheduler, struct snapshot *snapshot);

#endif
