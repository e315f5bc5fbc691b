#include <vpmu/timetable.h>

#include "base/macros.h"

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

	for (size_t i = 0; i < count; i++)
		if (servers[i]->slot_ns && (!owner || servers[i]->deadline_ns < owner->deadline_ns))
			owner = servers[i];
	*until = owner ? MIN(now + owner->slot_ns + VPMU_TURN_NS, owner->deadline_ns) : UINT64_MAX;
	for (size_t i = 0; i < count; i++)
		if (!owner ||
		    servers[i]->deadline_ns + servers[i]->reservation.period_ns < owner->deadline_ns)
			*until = MIN(*until, servers[i]->deadline_ns);
	return owner;
}
