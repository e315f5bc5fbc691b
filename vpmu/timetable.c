#include <vpmu/timetable.h>

#include "base/macros.h"

/*
 * A server waits for one part in this many of its period, if that lets a slot end in one turn. Any span that
 * holds the period then loses at most that part of itself, which is less than admission leaves free.
 */
enum { PATIENCE = 20 };

_Static_assert(100 / PATIENCE < 100 - VPMU_REAL_TIME_PERCENT, "waiting misses no deadline");

void vpmu_server_renew(struct vpmu_server *server, uint64_t now, bool is_first)
{
	const struct vpmu_reservation *reservation = &server->reservation;

	server->deadline_ns = roundup(now + 1, reservation->period_ns);
	server->left_ns = reservation->budget_ns;
	if (is_first) {
		uint64_t share = (reservation->budget_ns + VPMU_SWITCH_NS) * (server->deadline_ns - now) /
		                 reservation->period_ns;

		server->left_ns = share > VPMU_MIN_BUDGET_NS ? share - VPMU_SWITCH_NS : 0;
	}
	server->slot_ns = server->left_ns;
}

uint64_t vpmu_server_charge(struct vpmu_server *server, uint64_t ran_ns)
{
	uint64_t covered = MIN(ran_ns, server->left_ns);

	server->left_ns -= covered;
	server->slot_ns = MIN(server->slot_ns, server->left_ns);
	return covered;
}

void vpmu_server_pass(struct vpmu_server *server, uint64_t turn_ns)
{
	server->slot_ns -= MIN(server->slot_ns, turn_ns - MIN(turn_ns, VPMU_TURN_NS));
}

struct vpmu_server *vpmu_timetable_next(struct vpmu_server *const *servers, size_t count, uint64_t now,
                                        uint64_t *until)
{
	struct vpmu_server *owner = NULL;
	uint64_t deadline = UINT64_MAX, soonest = UINT64_MAX;

	for (size_t i = 0; i < count; i++) {
		soonest = MIN(soonest, servers[i]->deadline_ns);
		if (servers[i]->deadline_ns < deadline && servers[i]->slot_ns) {
			owner = servers[i];
			deadline = owner->deadline_ns;
		}
	}
	*until = soonest;
	if (!owner)
		return NULL;
	uint64_t ends = MIN(now + owner->slot_ns + VPMU_TURN_NS, deadline);

	*until = ends;
	for (size_t i = 0; i < count && soonest < ends; i++) {
		uint64_t begins = servers[i]->deadline_ns, period = servers[i]->reservation.period_ns;

		if (begins < *until && begins + period < deadline && begins + period / PATIENCE < ends)
			*until = begins;
	}
	return owner;
}
