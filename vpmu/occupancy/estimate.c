/* Follows each tenant's lines by age: its hits renew some, its misses add some, and the oldest are evicted.
 */
#include "vpmu/occupancy/model.h"

#include "base/macros.h"

#include <math.h>

/* A step brings in at most this share of the cache, so that hits and evictions stay interleaved. */
#define STEP 0.25
/* Little of the past outlives this many full steps, so a longer interval is represented by its end. */
enum { MOST_STEPS = 6 };

/* Assumed of a tenant whose references have never been counted. */
#define USUAL_MISS_RATIO 0.5
/* Hits thin out with depth no faster than they would at this miss ratio. */
#define LEAST_MISS_RATIO 0.0005
/* A tenant is calm below this miss ratio, and has settled once calm for this many cachefuls of misses. */
#define CALM_RATIO 0.003
#define SETTLING 3
/* Arithmetic on denormal numbers is slow, and decay would reach them. */
#define NEGLIGIBLE 1e-12

static double miss_ratio(const struct vpmu_tenant *tenant)
{
	return tenant->recent_references > 0 ? tenant->recent_misses / tenant->recent_references
	                                     : USUAL_MISS_RATIO;
}

static void follow_miss_ratio(struct vpmu_tenant *tenant, double memory)
{
	if (tenant->references <= 0)
		return;
	double references = MAX(tenant->references, tenant->misses), kept = memory / (memory + references);

	tenant->recent_references = tenant->recent_references * kept + references;
	tenant->recent_misses = tenant->recent_misses * kept + tenant->misses;
	if (tenant->recent_misses < NEGLIGIBLE)
		tenant->recent_misses = 0;
}

/*
 * Works out what the tenant does in each step, which is `part` of the interval.
 *
 * The references that reach deeper than x into its own lines are those that would miss if it held only x.
 * That share is 1 at x = 0 and the miss ratio at x = held, and between them it is taken to fall as
 * (1 + slope * x / held)^-4. Uncounted hits are taken to keep their last known proportion to misses.
 */
static struct vpmu_pace pace_of(const struct model *model, const struct vpmu_tenant *tenant, double part)
{
	double ratio = miss_ratio(tenant), last = MIN(ratio + LEAST_MISS_RATIO, 1 - LEAST_MISS_RATIO);
	double hits = part * (tenant->references >= 0 ? tenant->references - tenant->misses
	                                              : tenant->misses * (1 - last) / last);

	return (struct vpmu_pace){
		.filled = part * tenant->misses,
		.hits = hits,
		.looping = hits * model->looping,
		.spread = hits * model->reach / (1 - last),
		.slope = 1 / sqrt(sqrt(last)) - 1,
	};
}

/* Takes the lines that one step's hits touch out of their ages, and returns how many. */
static double promote(struct vpmu_tenant *tenant)
{
	const struct vpmu_pace *pace = &tenant->pace;
	double promoted = 0, deeper[VPMU_AGES + 1], *ages = tenant->ages;

	if (tenant->held <= NEGLIGIBLE || pace->spread <= 0)
		return 0;
	for (int age = VPMU_AGES; age-- && promoted < pace->looping;) {
		double taken = MIN(pace->looping - promoted, ages[age]);

		ages[age] -= taken;
		promoted += taken;
	}
	double slope = pace->slope / tenant->held;

	deeper[0] = 1 + slope * promoted;
	for (int age = 0; age < VPMU_AGES; age++)
		deeper[age + 1] = deeper[age] + slope * ages[age];
	for (int age = 0; age <= VPMU_AGES; age++)
		deeper[age] = pace->spread / (deeper[age] * deeper[age] * deeper[age] * deeper[age]);
	for (int age = 0; age < VPMU_AGES; age++) {
		/* h hits on n lines leave n * exp(-h / n) untouched, here to the second order. */
		double n = ages[age], h = deeper[age] - deeper[age + 1];

		ages[age] = n * n * n / (n * n + n * h + h * h / 2 + NEGLIGIBLE * NEGLIGIBLE);
		promoted += n - ages[age];
	}
	return promoted;
}

static void move(struct vpmu_tenant *tenant, const struct moves *moves, double spared)
{
	const struct vpmu_pace *pace = &tenant->pace;
	double held = 0, ages[VPMU_AGES];

	for (int to = 0; to < VPMU_AGES; to++) {
		double lines = pace->promoted * moves->shares[PROMOTED][to] +
		               pace->filled * moves->shares[FILLED][to];

#pragma GCC unroll 8
		for (int from = 0; from < VPMU_AGES; from++)
			lines += tenant->ages[from] * moves->shares[from][to];
		lines *= spared;
		ages[to] = lines > NEGLIGIBLE ? lines : 0;
	}
	for (int age = 0; age < VPMU_AGES; age++)
		held += tenant->ages[age] = ages[age];
	tenant->held = held;
}

static void step(const struct model *model, double cache_lines, struct vpmu_tenant *tenants, size_t count)
{
	double lines[ORIGINS] = { 0 }, all = 0;
	struct moves moves = { 0 };

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		all += tenant->held + tenant->pace.filled;
		tenant->pace.promoted = promote(tenant);
	}
	double spared = all > cache_lines ? 1 - model->blindness * (1 - cache_lines / all) : 1;
	double scale = spared / cache_lines;

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		for (int age = 0; age < VPMU_AGES; age++)
			lines[age] += tenant->ages[age] * scale;
		lines[PROMOTED] += tenant->pace.promoted * scale;
		lines[FILLED] += tenant->pace.filled * scale;
	}
	model->age(lines, &moves);
	for (size_t i = 0; i < count; i++)
		move(&tenants[i], &moves, spared);
}

static void resize(struct vpmu_tenant *tenant, double lines)
{
	double held = tenant->held, factor = held > NEGLIGIBLE ? lines / held : 0;

	for (int age = 0; age < VPMU_AGES; age++)
		tenant->ages[age] *= factor;
	tenant->held *= factor;
	if (held <= NEGLIGIBLE && lines > NEGLIGIBLE)
		vpmu_tenant_grant(tenant, lines);
}

/* Through the part of an interval that is not followed, a tenant keeps no more than it goes on touching. */
static void skip_steps(struct vpmu_tenant *tenants, size_t count, double skipped)
{
	double kept = exp(-skipped * STEP);

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		double most =
			tenant->held * kept + MOST_STEPS * (tenant->pace.filled + MAX(tenant->pace.hits, 0));

		if (most < tenant->held)
			resize(tenant, most);
	}
}

static void evict_by_age(const struct model *model, double cache_lines, struct vpmu_tenant *tenants,
                         size_t count, double misses)
{
	double steps = floor(misses / (STEP * cache_lines)) + 1;

	for (size_t i = 0; i < count; i++)
		tenants[i].pace = pace_of(model, &tenants[i], 1 / steps);
	if (steps > MOST_STEPS)
		skip_steps(tenants, count, steps - MOST_STEPS);
	for (int done = 0; done < MIN(steps, MOST_STEPS); done++)
		step(model, cache_lines, tenants, count);
}

/*
 * Where each miss evicts any line, a tenant with m of M misses follows dE/dM = m/M - E/C. The exact solution
 * relaxes towards C*m/M.
 */
static void evict_at_random(double cache_lines, struct vpmu_tenant *tenants, size_t count, double misses)
{
	double held = 0;

	for (size_t i = 0; i < count; i++)
		held += tenants[i].held;
	double filled = MIN(misses, MAX(cache_lines - held, 0)), kept = exp((filled - misses) / cache_lines);

	for (size_t i = 0; i < count; i++) {
		double share = tenants[i].misses / misses;

		resize(&tenants[i],
		       (tenants[i].held + share * filled) * kept + share * cache_lines * (1 - kept));
	}
}

/*
 * A tenant that goes on hitting, and hardly misses however often the cache turns over, has a working set that
 * fits and is losing none of it. That set is what it had at the end of its last burst of misses. Counters
 * cannot tell how much of a large holding was dead by then, so no more than half the cache is credited.
 */
static void follow_working_set(struct vpmu_tenant *tenant, double cache_lines, double all_misses)
{
	if (tenant->references <= 0)
		return;
	/* A burst is well above the calm ratio or its own last one, by more than a few stray misses. */
	double usual = miss_ratio(tenant) * tenant->references;
	bool burst = tenant->misses > CALM_RATIO * tenant->references + cache_lines / 4096 ||
	             tenant->misses > 4 * usual + cache_lines / 32;
	double turnovers = all_misses / cache_lines;

	if (burst || tenant->calm == 0) {
		double had = burst ? tenant->held : MAX(tenant->working_set, tenant->held);
		/* The longer the interval, the likelier that its misses only brought back what it had. */
		double grown = had / (1 + turnovers * turnovers / 4) + tenant->misses;

		tenant->working_set = MIN(MAX(had, grown), cache_lines / 2);
	}
	tenant->calm = burst ? 0 : tenant->calm + turnovers;
}

/* The lines that a tenant is known to hold, or a negative number where the estimate is all there is. */
static double known_lines(const struct vpmu_tenant *tenant, double cache_lines, double all_misses)
{
	if (tenant->is_measured)
		return tenant->measured;
	if (tenant->calm < SETTLING || tenant->references <= 0)
		return -1;
	/* It keeps no more than it can touch twice while the misses fill the rest. */
	double kept = MIN(tenant->working_set,
	                  cache_lines * tenant->references / (tenant->references + 2 * all_misses));

	return kept > tenant->held ? kept : -1;
}

/* What is known stands, and the estimates make room for it. This also absorbs rounding. */
static void fit_into_cache(double cache_lines, struct vpmu_tenant *tenants, size_t count, double misses)
{
	double known = 0, estimated = 0;

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		tenant->pace.known = known_lines(tenant, cache_lines, misses);
		known += MAX(tenant->pace.known, 0);
		estimated += tenant->pace.known < 0 ? tenant->held : 0;
	}
	double room = MAX(cache_lines - known, 0);

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		if (tenant->pace.known >= 0)
			resize(tenant, tenant->pace.known * (cache_lines / MAX(known, cache_lines)));
		else if (estimated > room)
			resize(tenant, tenant->held * (room / estimated));
	}
}

void vpmu_occupancy_update(enum vpmu_policy policy, double cache_lines, struct vpmu_tenant *tenants,
                           size_t count)
{
	const struct model *model = &vpmu_policy_models[policy];
	double misses = 0;

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		tenant->held_before = tenant->held;
		misses += tenant->misses;
	}
	for (size_t i = 0; model->age && i < count; i++) {
		follow_working_set(&tenants[i], cache_lines, misses);
		follow_miss_ratio(&tenants[i], model->memory * cache_lines);
	}
	if (model->age)
		evict_by_age(model, cache_lines, tenants, count, misses);
	else if (misses > 0)
		evict_at_random(cache_lines, tenants, count, misses);
	fit_into_cache(cache_lines, tenants, count, misses);
	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		double evicted = MAX(tenant->held_before + tenant->misses - tenant->held, 0);

		tenant->lost = misses > 0 ? evicted * (1 - tenant->misses / misses) : 0;
	}
}

void vpmu_tenant_grant(struct vpmu_tenant *tenant, double lines)
{
	/* The last two ages span most of a cache, and lines that nobody is known to use belong there. */
	tenant->ages[VPMU_AGES - 2] += lines / 2;
	tenant->ages[VPMU_AGES - 1] += lines / 2;
	tenant->held += lines;
}
