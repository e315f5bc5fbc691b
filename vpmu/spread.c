#include <vpmu/spread.h>

#include "base/macros.h"

#define HUNGRY 0.125
#define FED_RATIO 0.1
#define LEAST_TURNOVER 4
/* A move must narrow the gap between two domains by more than this much of a cache. */
#define WORTH_MOVING 0.25
/* In rounds: how long a move must stay worthwhile, a moved VCPU rests, and a sated one stays confined. */
enum { PATIENCE = 3, REST = 20, CALM = 20 };

struct table {
	double appetite[VPMU_MAX_DOMAINS];
	unsigned diners[VPMU_MAX_DOMAINS];
	const unsigned *cpus;
};

double vpmu_appetite(const float curve[VPMU_CURVE_POINTS], double turnover)
{
	if (turnover < LEAST_TURNOVER)
		return 0;
	for (int i = 0; i < VPMU_CURVE_POINTS; i++)
		if (curve[i] >= 0 && curve[i] <= FED_RATIO)
			return (i + 0.5) / VPMU_CURVE_POINTS;
	return 1;
}

static void seat(struct table *table, const struct vpmu_migrant *vcpu, int sign)
{
	table->appetite[vcpu->domain] += sign * vcpu->appetite;
	table->diners[vcpu->domain] += sign * (vcpu->appetite >= HUNGRY);
}

/* Sharing a CPU costs more than sharing a cache, so each turn to be waited for counts as a whole cache. */
static double crowding(const struct table *table, size_t domain)
{
	unsigned turns = table->diners[domain] / MAX(table->cpus[domain], 1);

	return table->appetite[domain] + turns;
}

/* The VCPU is not seated. */
static size_t best_domain(const struct table *table, const struct vpmu_migrant *vcpu)
{
	size_t best =
		vcpu->domains & BIT(vcpu->domain) ? vcpu->domain : (size_t)__builtin_ctzll(vcpu->domains);

	FOR_EACH_BIT(domain, vcpu->domains)
		if (crowding(table, domain) + WORTH_MOVING < crowding(table, best))
			best = domain;
	return best;
}

/* Returns true if it has moved a VCPU that was confined. */
static bool consider(struct table *table, struct vpmu_migrant *vcpu, bool may_move)
{
	bool was_confined = vcpu->is_confined;

	if (was_confined)
		seat(table, vcpu, -1);
	size_t best = best_domain(table, vcpu);

	vcpu->restless_rounds = best != vcpu->domain ? vcpu->restless_rounds + 1 : 0;
	if (!was_confined || (may_move && !vcpu->rest && vcpu->restless_rounds >= PATIENCE)) {
		vcpu->domain = best;
		vcpu->is_confined = vcpu->has_changed = true;
		vcpu->restless_rounds = 0;
		vcpu->rest = REST;
	}
	seat(table, vcpu, 1);
	return was_confined && vcpu->has_changed;
}

void vpmu_spread(struct vpmu_migrant *const *vcpus, size_t count, const unsigned *cpus_in_domain)
{
	struct table table = { .cpus = cpus_in_domain };
	size_t hungry = 0;
	bool moved = false;

	for (size_t i = 0; i < count; i++) {
		hungry += vcpus[i]->appetite >= HUNGRY;
		if (vcpus[i]->is_confined || !vcpus[i]->domains)
			seat(&table, vcpus[i], 1);
	}
	for (size_t i = 0; i < count; i++) {
		struct vpmu_migrant *vcpu = vcpus[i];
		bool competes = vcpu->domains && vcpu->appetite >= HUNGRY && hungry > 1;

		vcpu->rest -= vcpu->rest > 0;
		vcpu->calm_rounds = competes ? 0 : vcpu->calm_rounds + 1;
		vcpu->has_changed = vcpu->is_confined && vcpu->calm_rounds >= CALM;
		vcpu->is_confined &= !vcpu->has_changed;
		if (competes)
			moved |= consider(&table, vcpu, !moved);
	}
}
