#include "host/tenancy.h"

#include "base/macros.h"

#include <stdlib.h>

void tenancy_free(struct tenancy *tenancy)
{
	for (size_t i = 0; i < tenancy->count; i++) {
		free(tenancy->domains[i].tenants);
		free(tenancy->domains[i].residents);
	}
}

static bool make_room(struct domain *domain)
{
	size_t room = 2 * domain->room + 8;
	struct vpmu_tenant *tenants = reallocarray(domain->tenants, room, sizeof *tenants);

	if (!tenants)
		return false;
	domain->tenants = tenants;
	struct resident **residents = reallocarray(domain->residents, room, sizeof(struct resident *));

	if (!residents)
		return false;
	domain->residents = residents;
	domain->room = room;
	return true;
}

bool tenancy_enter(struct tenancy *tenancy, struct resident *resident)
{
	uint64_t wanted = resident->home < tenancy->count ? BIT(resident->home) : 0;

	for (size_t i = 0; resident->measured && i < tenancy->count; i++)
		wanted |= resident->measured[i] > 0 ? BIT(i) : 0;
	FOR_EACH_BIT(cache, wanted & ~resident->caches) {
		struct domain *domain = &tenancy->domains[cache];

		if (domain->count == domain->room && !make_room(domain))
			return false;
		domain->tenants[domain->count] = (struct vpmu_tenant){ 0 };
		domain->residents[domain->count++] = resident;
		resident->caches |= BIT(cache);
	}
	return true;
}

static size_t place_of(const struct domain *domain, const struct resident *resident)
{
	size_t place = 0;

	while (domain->residents[place] != resident)
		place++;
	return place;
}

void tenancy_grant(struct tenancy *tenancy, struct resident *resident, double lines)
{
	struct domain *domain = &tenancy->domains[resident->home];

	vpmu_tenant_grant(&domain->tenants[place_of(domain, resident)], lines);
	resident->bytes += lines * LINE_BYTES;
}

static double vacate(struct tenancy *tenancy, size_t cache, size_t place)
{
	struct domain *domain = &tenancy->domains[cache];
	struct resident *resident = domain->residents[place];
	double lines = domain->tenants[place].held;

	resident->caches &= ~BIT(cache);
	resident->bytes = resident->caches ? MAX(resident->bytes - lines * LINE_BYTES, 0) : 0;
	domain->count--;
	domain->tenants[place] = domain->tenants[domain->count];
	domain->residents[place] = domain->residents[domain->count];
	return lines;
}

double tenancy_leave(struct tenancy *tenancy, struct resident *resident, size_t cache)
{
	return vacate(tenancy, cache, place_of(&tenancy->domains[cache], resident));
}

static void begin_interval(struct domain *domain, size_t cache)
{
	for (size_t i = 0; i < domain->count; i++) {
		struct vpmu_tenant *tenant = &domain->tenants[i];
		struct resident *resident = domain->residents[i];
		double share = resident->home == cache     ? 1 - resident->former_share
		               : resident->former == cache ? resident->former_share
		                                           : 0;

		tenant->references = share * resident->references;
		tenant->misses = share * resident->misses;
		tenant->is_measured = resident->measured;
		tenant->measured = resident->measured ? resident->measured[cache] / LINE_BYTES : 0;
		resident->bytes = resident->lost_bytes = 0;
	}
}

static void end_interval(struct tenancy *tenancy, size_t cache)
{
	const struct domain *domain = &tenancy->domains[cache];

	for (size_t i = domain->count; i--;) {
		const struct vpmu_tenant *tenant = &domain->tenants[i];
		struct resident *resident = domain->residents[i];

		resident->bytes += tenant->held * LINE_BYTES;
		resident->lost_bytes += tenant->lost * LINE_BYTES;
		if (!resident->references_guessed)
			vpmu_curve_observe(&resident->curve, domain->lines,
			                   (tenant->held_before + tenant->held) / 2, tenant->references,
			                   tenant->misses);
		if (resident->home != cache && tenant->held * LINE_BYTES < 1)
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
