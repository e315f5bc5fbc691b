/*
 * One CPU's timetable. Every server is offered a slot as long as its budget in each period, by earliest
 * deadline. A slot passes whether or not its owner is awake, so nothing that one server does moves another's
 * slot later. Periods begin at their multiples on one clock.
 */
#ifndef VPMU_TIMETABLE_H
#define VPMU_TIMETABLE_H

#include <vpmu/admission.h>

/* Added to each turn for getting onto the CPU. A period has two turns on average at most. */
#define VPMU_TURN_NS (VPMU_SWITCH_NS / 4)

/* It starts out with only its reservation. */
struct vpmu_server {
	struct vpmu_reservation reservation;
	uint64_t deadline_ns;
	uint64_t slot_ns; /* still to be offered in this period */
	uint64_t left_ns; /* of the budget */
};

/* Begins the period that holds `now`. One that has no time left for a whole budget gets its share of the
 * rest. */
void vpmu_server_renew(struct vpmu_server *server, uint64_t now, bool is_first);
/* It has run for so long, in its slot or outside. Returns how much of that the budget covered. */
uint64_t vpmu_server_charge(struct vpmu_server *server, uint64_t ran_ns);
/* It has owned the CPU for so long. */
void vpmu_server_pass(struct vpmu_server *server, uint64_t turn_ns);

/*
 * Returns the server whose slot it is, or NULL, and sets *until to when that can next change. All have been
 * renewed. Periods that begin before then preempt nobody or can wait for the slot to end, and may be renewed
 * late.
 */
struct vpmu_server *vpmu_timetable_next(struct vpmu_server *const *servers, size_t count, uint64_t now,
                                        uint64_t *until);

#endif
