#include "host/placement.h"

#include "base/macros.h"
#include "base/units.h"

#include <stdio.h>

struct booked {
	struct vpmu_reservation set[MAX_HOST_VCPUS];
	size_t count;
	double load;
};

static void add_booked(struct booked *booked, const struct guest *guest, uint32_t vcpus, int cpu)
{
	for (uint32_t i = 0; i < vcpus && guest->reservation.budget_ns; i++) {
		if (guest->cpus[i] == cpu) {
			booked->set[booked->count++] = guest->reservation;
			booked->load +=
				(double)guest->reservation.budget_ns / (double)guest->reservation.period_ns;
		}
	}
}

/* Takes the least loaded CPU on which the VCPU fits. */
static int place(struct guest *guest, uint32_t vcpu, const struct guest *const *others, size_t count,
                 struct vpmu_error *error)
{
	const struct vpmu_reservation *wanted = &guest->reservation;
	int pinned = guest->cpus[vcpu], best = -1;
	double best_load = 1;
	uint64_t largest = 0;
	char where[32] = "any CPU", way_out[64] = "nothing more fits there";

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (pinned >= 0 ? cpu != pinned : !CPU_ISSET(cpu, &guest->allowed))
			continue;
		struct booked booked = { .count = 0 };

		for (size_t i = 0; i < count; i++)
			add_booked(&booked, others[i], others[i]->vcpus, cpu);
		add_booked(&booked, guest, vcpu, cpu);
		booked.set[booked.count++] = *wanted;
		if (!vpmu_admissible(booked.set, booked.count)) {
			uint64_t budget = vpmu_largest_budget(booked.set, booked.count);

			largest = MAX(largest, budget);
		} else if (booked.load < best_load) {
			best = cpu;
			best_load = booked.load;
		}
	}
	guest->cpus[vcpu] = best;
	if (best >= 0)
		return 0;
	if (pinned >= 0)
		snprintf(where, sizeof where, "CPU %d", pinned);
	if (largest)
		snprintf(way_out, sizeof way_out, "%s/%s would fit", format_time(largest).text,
		         format_time(wanted->period_ns).text);
	return vpmu_fail(
		error,
		"--rt %s/%s does not fit on %s for VCPU %u, beside other reservations and the host's %d%%; %s",
		format_time(wanted->budget_ns).text, format_time(wanted->period_ns).text, where, vcpu,
		100 - VPMU_RESERVABLE_PERCENT, way_out);
}

int place_reservations(struct guest *guest, const struct guest *const *others, size_t count,
                       struct vpmu_error *error)
{
	for (uint32_t vcpu = 0; vcpu < guest->vcpus && guest->reservation.budget_ns; vcpu++)
		if (place(guest, vcpu, others, count, error))
			return -1;
	return 0;
}
