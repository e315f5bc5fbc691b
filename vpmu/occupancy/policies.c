/* How each replacement policy ages lines, and which hosts have which. */
#include "vpmu/occupancy/model.h"

#include "base/macros.h"

#include <strings.h>

/*
 * A queue by recency: hits and fills enter at the front and push the rest back. Most hits land near the
 * front, so the ages there are the finest: age i ends at ((i + 1) / 8)^3 of the cache.
 */
static void age_by_recency(const double lines[ORIGINS], struct moves *moves)
{
	static const double ends[VPMU_AGES] = { 1 / 512.,   8 / 512.,   27 / 512.,  64 / 512.,
		                                125 / 512., 216 / 512., 343 / 512., 1 };
	double depth = 0;

	for (int from = -1, to = 0; from < VPMU_AGES; from++) {
		int origin = from < 0 ? FILLED : from;
		double size = lines[origin] + (from < 0 ? lines[PROMOTED] : 0), end = depth + size;
		double scale = 1 / size;

		for (; size > 0 && to < VPMU_AGES; to++) {
			double reached = MIN(end, ends[to]);

			moves->shares[origin][to] = (reached - depth) * scale;
			depth = reached;
			if (end <= ends[to])
				break;
		}
	}
	for (int to = 0; to < VPMU_AGES; to++)
		moves->shares[PROMOTED][to] = moves->shares[FILLED][to];
}

/*
 * Re-reference prediction: a hit makes a line young, a fill enters more than half way to eviction, and all
 * lines age together until enough have fallen off the end.
 */
static void age_in_step(const double lines[ORIGINS], struct moves *moves)
{
	enum { ENTRY = 5 };
	double at[VPMU_AGES], excess = lines[PROMOTED] + lines[FILLED] - 1;
	int shift = 0;

	for (int age = 0; age < VPMU_AGES; age++) {
		at[age] = lines[age];
		excess += lines[age];
	}
	at[0] += lines[PROMOTED];
	at[ENTRY] += lines[FILLED];
	while (shift < VPMU_AGES - 1 && at[VPMU_AGES - 1 - shift] < excess)
		excess -= at[VPMU_AGES - 1 - shift++];
	double further = excess > 0 ? MIN(excess / at[VPMU_AGES - 1 - shift], 1) : 0;

	for (int origin = 0; origin < ORIGINS; origin++) {
		int to = shift + (origin == PROMOTED ? 0 : origin == FILLED ? ENTRY : origin);

		if (to < VPMU_AGES)
			moves->shares[origin][to] = 1 - further;
		if (to + 1 < VPMU_AGES)
			moves->shares[origin][to + 1] = further;
	}
}

/* The numbers were fitted to programs co-run on simulated 16-way caches, and checked on other programs. */
const struct model vpmu_policy_models[VPMU_POLICIES] = {
	[VPMU_POLICY_UNKNOWN] = { "unknown", age_by_recency, 0.3, 0.53, 0.035, 0.01 },
	[VPMU_POLICY_LRU] = { "lru", age_by_recency, 0, 0.6, 0.02, 0.01 },
	[VPMU_POLICY_PLRU] = { "plru", age_by_recency, 0.18, 0.38, 0.025, 0.01 },
	[VPMU_POLICY_RANDOM] = { "random", NULL, 1, 0, 0, 0 },
	[VPMU_POLICY_SRRIP] = { "srrip", age_in_step, 0, 0.76, 0.003, 0.4 },
};

const char *vpmu_policy_name(enum vpmu_policy policy)
{
	return vpmu_policy_models[policy].name;
}

bool vpmu_policy_find(const char *name, enum vpmu_policy *policy)
{
	for (int i = 0; i < VPMU_POLICIES; i++) {
		if (strcasecmp(name, vpmu_policy_models[i].name) == 0) {
			*policy = i;
			return true;
		}
	}
	return false;
}

/*
 * Vendors do not document these. Each row is the nearest of our policies to what the family is generally
 * found to do, and a host that is in none gets the compromise.
 */
static const struct {
	enum vpmu_family maker;
	unsigned family;
	enum vpmu_policy policy;
	uint8_t models[24]; /* none for the whole family */
} hosts[] = {
	{ VPMU_FAMILY_ZEN, 0x17, VPMU_POLICY_LRU, { 0 } },
	{ VPMU_FAMILY_ZEN, 0x19, VPMU_POLICY_LRU, { 0 } },
	/* Nehalem, Westmere and Sandy Bridge: one bit of recency for each line. */
	{ VPMU_FAMILY_INTEL, 6, VPMU_POLICY_PLRU, { 0x1a, 0x1e, 0x1f, 0x2e, 0x25, 0x2c, 0x2f, 0x2a, 0x2d } },
	/* Ivy Bridge, Haswell, Broadwell and the Skylake clients: two bits of age, and fills enter old. */
	{ VPMU_FAMILY_INTEL,
	  6,
	  VPMU_POLICY_SRRIP,
	  { 0x3a, 0x3e, 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56, 0x4e, 0x5e, 0x8e, 0x9e, 0xa5,
	    0xa6 } },
};

enum vpmu_policy vpmu_policy_of(const struct vpmu_host *host)
{
	unsigned family = (host->signature >> 8 & 0xf) + (host->signature >> 20 & 0xff);
	unsigned model = (host->signature >> 4 & 0xf) | (host->signature >> 12 & 0xf0);

	for (size_t i = 0; i < COUNT_OF(hosts); i++) {
		bool listed = !hosts[i].models[0];

		for (const uint8_t *known = hosts[i].models; *known; known++)
			listed |= *known == model;
		if (listed && hosts[i].maker == host->family && hosts[i].family == family)
			return hosts[i].policy;
	}
	return VPMU_POLICY_UNKNOWN;
}
