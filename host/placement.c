#include "host/placement.h"

#include "base/macros.h"
#include "base/units.h"
#include "host/threads.h"

#include <stdio.h>
#include <vpmu/floor.h>

/* One CPU's. */
struct booked {
	struct vpmu_claim set[MAX_HOST_VCPUS + 1];
	size_t count;
	double cache_lines;
};

/* The most that would fit, over the CPUs that were tried. */
struct offer {
	uint64_t budget_ns, floor_bytes;
	bool floor_fits;
};

/* Returns cache_count for a CPU without one. */
static size_t cache_of(const struct seating *seating, int cpu)
{
	size_t cache = 0;

	while (cache < seating->cache_count && !CPU_ISSET(cpu, &seating->caches[cache].cpus))
		cache++;
	return cache;
}

/* A VCPU that has not been measured yet may come to fill the cache. */
static void book(struct booked *booked, const struct seat *seat)
{
	double held = (double)MAX(seat->occupancy, (int64_t)seat->floor_bytes) / LINE_BYTES;

	booked->set[booked->count++] =
		(struct vpmu_claim){ seat->reservation, held,
		                     seat->occupancy < 0 ? booked->cache_lines : held };
}

static void find_booked(const struct seating *seating, int cpu, struct booked *booked)
{
	size_t cache = cache_of(seating, cpu);

	booked->count = 0;
	booked->cache_lines =
		cache < seating->cache_count ? (double)seating->caches[cache].bytes / LINE_BYTES : 0;
	for (size_t i = 0; i < seating->count; i++)
		if (seating->seats[i]->cpu == cpu && seating->seats[i]->reservation.budget_ns)
			book(booked, seating->seats[i]);
}

double place_load(const struct seating *seating, int cpu)
{
	struct booked booked;

	find_booked(seating, cpu, &booked);
	return vpmu_load(booked.set, booked.count, booked.cache_lines);
}

void place_floors(const struct seating *seating, uint64_t floors[MAX_CACHES])
{
	for (size_t i = 0; i < MAX_CACHES; i++)
		floors[i] = 0;
	for (size_t i = 0; i < seating->count; i++)
		if (seating->seats[i]->floor_bytes)
			floors[cache_of(seating, seating->seats[i]->cpu)] += seating->seats[i]->floor_bytes;
}

static bool fits(const struct seating *seating, const struct seat *seat, int cpu, const uint64_t *floors,
                 struct offer *offer)
{
	size_t cache = cache_of(seating, cpu);
	uint64_t room = cache < seating->cache_count
	                        ? seating->caches[cache].bytes * VPMU_FLOOR_PERCENT / 100 - floors[cache]
	                        : 0;
	struct booked booked;

	offer->floor_bytes = MAX(offer->floor_bytes, room);
	if (seat->floor_bytes > room)
		return false;
	offer->floor_fits = true;
	if (!seat->reservation.budget_ns)
		return true;
	find_booked(seating, cpu, &booked);
	book(&booked, seat);
	if (vpmu_admissible(booked.set, booked.count, booked.cache_lines))
		return true;
	uint64_t budget = vpmu_largest_budget(booked.set, booked.count, booked.cache_lines);

	offer->budget_ns = MAX(offer->budget_ns, budget);
	return false;
}

static int refuse(const struct seat *seat, const struct offer *offer, struct vpmu_error *error)
{
	const struct vpmu_reservation *wanted = &seat->reservation;
	char where[32] = "any CPU", way_out[64] = "nothing more fits there";

	if (seat->cpu >= 0)
		snprintf(where, sizeof where, "CPU %d", seat->cpu);
	if (!offer->floor_fits) {
		if (offer->floor_bytes >= KIB)
			snprintf(way_out, sizeof way_out, "%luK would fit", offer->floor_bytes / KIB);
		return vpmu_fail(
			error,
			"--cache-floor %s does not fit in the cache of %s for VCPU %u, where floors may take %d%% in all; %s",
			format_size(seat->floor_bytes).text, where, seat->vcpu, VPMU_FLOOR_PERCENT, way_out);
	}
	if (offer->budget_ns)
		snprintf(way_out, sizeof way_out, "%s/%s would fit", format_time(offer->budget_ns).text,
		         format_time(wanted->period_ns).text);
	return vpmu_fail(
		error,
		"--rt %s/%s does not fit on %s for VCPU %u, beside other reservations, their cache refills and the host's %d%%; %s",
		format_time(wanted->budget_ns).text, format_time(wanted->period_ns).text, where, seat->vcpu,
		100 - VPMU_RESERVABLE_PERCENT, way_out);
}

/* How much of a CPU's cache is wanted already. */
static double appetite_at(const struct seating *seating, int cpu)
{
	size_t cache = cache_of(seating, cpu);
	double sum = 0;

	for (size_t i = 0; i < seating->count; i++)
		if (seating->seats[i]->cpu >= 0 && seating->seats[i]->migrant.domain == cache)
			sum += seating->seats[i]->migrant.appetite;
	return sum;
}

/* Of the CPUs on which it fits, it takes the one whose time and cache are least wanted. */
int place_seat(const struct seating *seating, struct seat *seat, struct vpmu_error *error)
{
	uint64_t floors[MAX_CACHES];
	struct offer offer = { 0 };
	double least = 0;
	int best = -1;

	if (!seat->reservation.budget_ns && !seat->floor_bytes)
		return 0;
	place_floors(seating, floors);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if ((seat->cpu >= 0 ? cpu != seat->cpu : !CPU_ISSET(cpu, &seat->resident->guest.allowed)) ||
		    !fits(seating, seat, cpu, floors, &offer))
			continue;
		double crowding = place_load(seating, cpu) + appetite_at(seating, cpu);

		if (best < 0 || crowding < least) {
			best = cpu;
			least = crowding;
		}
	}
	if (best < 0)
		return refuse(seat, &offer, error);
	seat->cpu = best;
	return 0;
}

int place_apply(const struct seating *seating, const struct seat *seat)
{
	const struct guest *guest = &seat->resident->guest;
	cpu_set_t cpus = guest->allowed;

	if (guest->cpus[seat->vcpu] >= 0)
		return thread_pin(seat->thread, seat->cpu);
	if (seat->floor_bytes || seat->migrant.is_confined)
		CPU_AND(&cpus, &cpus,
		        &seating->caches[seat->floor_bytes ? cache_of(seating, seat->cpu)
		                                           : seat->migrant.domain]
		                 .cpus);
	return sched_setaffinity(seat->thread, sizeof cpus, &cpus);
}
