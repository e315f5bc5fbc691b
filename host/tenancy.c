#include "host/tenancy.h"

#include "base/macros.h"

#include <stdlib.h>

void tenancy_free(struct tenancy *tenancy)
{
	for (size_t i = 0; i < tenancy->count; i++) {
		free(tenancy->domains[i].tenants);
		free(tenancy->domains[i].occupants);
	}
}

static bool make_room(struct domain *domain)
{
	size_t room = 2 * domain->room + 8;
	struct vpmu_tenant *tenants = reallocarray(domain->tenants, room, sizeof *tenants);

	if (!tenants)
		return false;
	domain->tenants = tenants;
	struct occupant **occupants = reallocarray(domain->occupants, room, sizeof(struct occupant *));

	if (!occupants)
		return false;
	domain->occupants = occupants;
	domain->room = room;
	return true;
}

bool tenancy_enter(struct tenancy *tenancy, struct occupant *occupant)
{
	uint64_t wanted = occupant->home < tenancy->count ? BIT(occupant->home) : 0;

	for (size_t i = 0; occupant->measured && i < tenancy->count; i++)
		wanted |= occupant->measured[i] > 0 ? BIT(i) : 0;
	FOR_EACH_BIT(cache, wanted & ~occupant->caches) {
		struct domain *domain = &tenancy->domains[cache];

		if (domain->count == domain->room && !make_room(domain))
			return false;
		domain->tenants[domain->count] = (struct vpmu_tenant){ 0 };
		domain->occupants[domain->count++] = occupant;
		occupant->caches |= BIT(cache);
	}
	return true;
}

static size_t place_of(const struct domain *domain, const struct occupant *occupant)
{
	size_t place = 0;

	while (domain->occupants[place] != occupant)
		place++;
	return place;
}

void tenancy_grant(struct tenancy *tenancy, struct occupant *occupant, double lines)
{
	struct domain *domain = &tenancy->domains[occupant->home];

	vpmu_tenant_grant(&domain->tenants[place_of(domain, occupant)], lines);
	occupant->bytes += lines * LINE_BYTES;
}

static double vacate(struct tenancy *tenancy, size_t cache, size_t place)
{
	struct domain *domain = &tenancy->domains[cache];
	struct occupant *occupant = domain->occupants[place];
	double lines = domain->tenants[place].held;

	occupant->caches &= ~BIT(cache);
	occupant->bytes = occupant->caches ? MAX(occupant->bytes - lines * LINE_BYTES, 0) : 0;
	domain->count--;
	domain->tenants[place] = domain->tenants[domain->count];
	domain->occupants[place] = domain->occupants[domain->count];
	return lines;
}

double tenancy_leave(struct tenancy *tenancy, struct occupant *occupant, size_t cache)
{
	return vacate(tenancy, cache, place_of(&tenancy->domains[cache], occupant));
}

static void begin_interval(struct domain *domain, size_t cache)
{
	for (size_t i = 0; i < domain->count; i++) {
		struct vpmu_tenant *tenant = &domain->tenants[i];
		struct occupant *occupant = domain->occupants[i];
		double share = occupant->home == cache     ? 1 - occupant->former_share
		               : occupant->former == cache ? occupant->former_share
		                                           : 0;

		tenant->references = share * occupant->references;
		tenant->misses = share * occupant->misses;
		tenant->is_measured = occupant->measured;
		tenant->measured = occupant->measured ? occupant->measured[cache] / LINE_BYTES : 0;
		occupant->bytes = occupant->lost_bytes = 0;
	}
}

static void end_interval(struct tenancy *tenancy, size_t cache)
{
	const struct domain *domain = &tenancy->domains[cache];

	for (size_t i = domain->count; i--;) {
		const struct vpmu_tenant *tenant = &domain->tenants[i];
		struct occupant *occupant = domain->occupants[i];

		occupant->bytes += tenant->held * LINE_BYTES;
		occupant->lost_bytes += tenant->lost * LINE_BYTES;
		if (!occupant->references_guessed)
			vpmu_curve_observe(&occupant->curve, domain->lines,
			                   (tenant->held_before + tenant->held) / 2, tenant->references,
			                   tenant->misses);
		if (occupant->home != cache && tenant->held * LINE_BYTES < 1)
			vacate(tenancy, cache, i);
	}
}

void tenancy_advance(struct tenancy *tenancy)
{
	for (size_t cache = 0; cache < tenancy->count; cache++)
		begin_interval(&tenancy->domains[cache], cache);
	for (size_t cache = 0; cache < tenancy->count; cache++) {
		struct domain *domain = &tenancy->domains[cache];

		vpmu_occupancy_update(tenancy->policy, domain->lines, domain->tenants, domain->count);
		end_interval(tenancy, cache);
	}
}

int64_t whole_bytes(double bytes)
{
	/* A full cache should not read one byte short. */
	return (int64_t)MIN(bytes + 1e-5, 0x1p62);
}
