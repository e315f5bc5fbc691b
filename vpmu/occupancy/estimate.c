/* Follows each tenant's lines by age: its hits renew some, its misses add some, and the oldest are evicted.
 */
#include "vpmu/occupancy/model.h"

#include "base/macros.h"

#include <math.h>

/* A step brings in at most this share of the cache, so that hits and evictions stay interleaved. */
#define STEP 0.25
/* Little of the past outlives this many full steps, so a longer interval is represented by its end. */
enum { MOST_STEPS = 8 };

/* Assumed of a tenant whose references have never been counted. */
#define USUAL_MISS_RATIO 0.5
/* Hits thin out with depth no faster than they would at this miss ratio. */
#define LEAST_MISS_RATIO 0.0005
/*
 * A tenant that would miss whatever it lost, and misses far less than QUIET_RATIO, is losing nothing that it
 * uses. That is the mark of a loop that fits, so it is spared blind evictions, and up to QUIET_LOOPING more
 * of its hits keep its oldest lines.
 */
#define QUIET_RATIO 0.0001
#define QUIET_LOOPING 0.06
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
	double quiet = hits > 0 ? QUIET_RATIO * QUIET_RATIO / (QUIET_RATIO * QUIET_RATIO + ratio * ratio) : 0;

	return (struct vpmu_pace){
		.filled = part * tenant->misses,
		.looping = hits * (model->looping + QUIET_LOOPING * quiet),
		.spread = hits * model->reach / (1 - last),
		.slope = 1 / sqrt(sqrt(last)) - 1,
		.blindness = model->blindness * (1 - quiet),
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

static void move(struct vpmu_tenant *tenant, const struct moves *moves)
{
	const struct vpmu_pace *pace = &tenant->pace;
	double held = 0, ages[VPMU_AGES];

	for (int to = 0; to < VPMU_AGES; to++) {
		double lines = pace->promoted * moves->shares[PROMOTED][to] +
		               pace->filled * moves->shares[FILLED][to];

#pragma GCC unroll 8
		for (int from = 0; from < VPMU_AGES; from++)
			lines += tenant->ages[from] * moves->shares[from][to];
		lines *= pace->spared;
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
	double evicted = all > cache_lines ? 1 - cache_lines / all : 0;

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		tenant->pace.spared = 1 - tenant->pace.blindness * evicted;
		double scale = tenant->pace.spared / cache_lines;

		for (int age = 0; age < VPMU_AGES; age++)
			lines[age] += tenant->ages[age] * scale;
		lines[PROMOTED] += tenant->pace.promoted * scale;
		lines[FILLED] += tenant->pace.filled * scale;
	}
	model->age(lines, &moves);
	for (size_t i = 0; i < count; i++)
		move(&tenants[i], &moves);
}

static void evict_by_age(const struct model *model, double cache_lines, struct vpmu_tenant *tenants,
                         size_t count, double misses)
{
	double steps = floor(misses / (STEP * cache_lines)) + 1;

	for (size_t i = 0; i < count; i++)
		tenants[i].pace = pace_of(model, &tenants[i], 1 / steps);
	for (int done = 0; done < MIN(steps, MOST_STEPS); done++)
		step(model, cache_lines, tenants, count);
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

/* What hardware has measured stands, and the estimates make room for it. This also absorbs rounding. */
static void fit_into_cache(double cache_lines, struct vpmu_tenant *tenants, size_t count)
{
	double measured = 0, estimated = 0;

	for (size_t i = 0; i < count; i++) {
		measured += tenants[i].is_measured ? tenants[i].measured : 0;
		estimated += tenants[i].is_measured ? 0 : tenants[i].held;
	}
	double room = MAX(cache_lines - measured, 0);

	for (struct vpmu_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
		if (tenant->is_measured)
			resize(tenant, tenant->measured * (cache_lines / MAX(measured, cache_lines)));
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
		follow_miss_ratio(tenant, model->memory * cache_lines);
		tenant->held_before = tenant->held;
		misses += tenant->misses;
	}
	if (model->age)
		evict_by_age(model, cache_lines, tenants, count, misses);
	else if (misses > 0)
		evict_at_random(cache_lines, tenants, count, misses);
	fit_into_cache(cache_lines, tenants, count);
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
