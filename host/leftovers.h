/* Watches what one CPU's reservations leave, so that VCPUs past their budgets get only its idle time. */
#ifndef HOST_LEFTOVERS_H
#define HOST_LEFTOVERS_H

#include "host/resident.h"

/* It starts out zeroed. */
struct leftovers {
	uint64_t reviewed_ns;
	uint64_t idle_ns;
	bool knows_idle; /* reading it is costly, so that waits until a VCPU is suspect */
};

void leftovers_review(struct leftovers *leftovers, const struct seating *seating, int cpu, uint64_t now);

#endif
