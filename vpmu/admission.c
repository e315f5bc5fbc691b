#include <vpmu/admission.h>

#include "base/macros.h"

#include <math.h>

enum { TOP_PRIORITY = 48, PRIORITIES_PER_OCTAVE = 4 };

int vpmu_reservation_priority(uint64_t period_ns)
{
	return TOP_PRIORITY - (int)(PRIORITIES_PER_OCTAVE * log2((double)period_ns / VPMU_MIN_PERIOD_NS));
}

static uint64_t cost(const struct vpmu_reservation *server)
{
	return server->budget_ns + VPMU_OVERRUN_NS;
}

/*
 * The most that a rival can run in a window that opens with one of the server's periods. Unless the
 * rival's periods open then too, it can spend one budget late and the next at once.
 */
static uint64_t interference(const struct vpmu_reservation *rival, const struct vpmu_reservation *server,
                             uint64_t window)
{
	uint64_t lateness = server->period_ns % rival->period_ns ? rival->period_ns - cost(rival) : 0;

	return howmany(window + lateness, rival->period_ns) * cost(rival);
}

/* Response-time analysis: grows the window until it holds all the work that can arrive in it. */
static bool gets_its_budget(const struct vpmu_reservation *set, size_t count, size_t index)
{
	const struct vpmu_reservation *server = &set[index];
	int priority = vpmu_reservation_priority(server->period_ns);
	uint64_t window = 0, demand = cost(server);

	while (demand > window && demand <= server->period_ns) {
		window = demand;
		demand = cost(server);
		for (size_t i = 0; i < count; i++)
			if (i != index && vpmu_reservation_priority(set[i].period_ns) >= priority)
				demand += interference(&set[i], server, window);
	}
	return demand <= server->period_ns;
}

bool vpmu_admissible(const struct vpmu_reservation *set, size_t count)
{
	double load = 0;

	for (size_t i = 0; i < count; i++) {
		if (cost(&set[i]) > set[i].period_ns)
			return false;
		load += (double)set[i].budget_ns / (double)set[i].period_ns;
	}
	if (load * 100 > VPMU_RESERVABLE_PERCENT + 1e-9)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!gets_its_budget(set, count, i))
			return false;
	return true;
}

uint64_t vpmu_largest_budget(struct vpmu_reservation *set, size_t count)
{
	struct vpmu_reservation *last = &set[count - 1];
	uint64_t fits = 0, too_much = last->budget_ns / NS_PER_US + 1;

	while (too_much - fits > 1) {
		uint64_t middle = (fits + too_much) / 2;

		last->budget_ns = middle * NS_PER_US;
		*(vpmu_admissible(set, count) ? &fits : &too_much) = middle;
	}
	last->budget_ns = fits * NS_PER_US < VPMU_MIN_BUDGET_NS ? 0 : fits * NS_PER_US;
	return last->budget_ns;
}
