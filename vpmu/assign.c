/* Assigns events to counters, by a search that is exhaustive among the events that can get in each other's
 * way. */
#include "vpmu/ways.h"

#include <stdio.h>
#include <string.h>

struct search {
	const struct vpmu_request *requests;
	struct way ways[VPMU_MAX_EVENTS][MAX_WAYS];
	size_t way_counts[VPMU_MAX_EVENTS];
	uint64_t rivals[VPMU_MAX_EVENTS];
	const struct way *chosen[VPMU_MAX_EVENTS];
	uint32_t contested; /* the last register over which two ways conflicted */
};

size_t find_ways(const struct vpmu_request *request, struct way ways[MAX_WAYS])
{
	const struct vpmu_model *unit = request->unit;
	uint64_t general = LOW_BITS(unit->general), fixed = LOW_BITS(unit->fixed) << VPMU_FIRST_FIXED;
	size_t count = 0;

	for (const struct constraint *rule = unit->constraints; rule && rule->mask; rule++)
		if ((request->event.code & rule->mask) == rule->code)
			general &= rule->counters;
	for (unsigned pass = 0; pass <= WAYS; pass++) {
		FOR_EACH_BIT(counter, pass ? general : fixed) {
			struct way way = { .counter = (unsigned)counter };

			if (unit->claim(unit, &request->event, way.counter, pass ? pass - 1 : 0,
			                way.claims) &&
			    count < MAX_WAYS)
				ways[count++] = way;
		}
	}
	return count;
}

static bool conflict(struct search *search, size_t first, const struct way *a, size_t second,
                     const struct way *b)
{
	if (search->requests[first].unit != search->requests[second].unit)
		return false;
	if (a->counter == b->counter)
		return true;
	for (const struct claim *x = a->claims; x < a->claims + CLAIMS; x++) {
		for (const struct claim *y = b->claims; y < b->claims + CLAIMS; y++) {
			if (x->msr == y->msr && ((x->value ^ y->value) & x->held & y->held)) {
				search->contested = x->msr;
				return true;
			}
		}
	}
	return false;
}

static bool fits(struct search *search, size_t event, const struct way *way, uint64_t placed)
{
	FOR_EACH_BIT(other, placed)
		if (conflict(search, event, way, other, search->chosen[other]))
			return false;
	return true;
}

static uint64_t counters_of(const struct search *search, uint64_t events)
{
	uint64_t counters = 0;

	FOR_EACH_BIT(event, events)
		counters |= search->requests[event].counters;
	return counters;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are counters */
static bool place(struct search *search, uint64_t left, uint64_t placed)
{
	if (!left)
		return true;
	size_t event = (size_t)__builtin_ctzll(left);

	for (size_t i = 0; i < search->way_counts[event]; i++) {
		search->chosen[event] = &search->ways[event][i];
		if (fits(search, event, search->chosen[event], placed) &&
		    place(search, left & ~BIT(event), placed | BIT(event)))
			return true;
	}
	return false;
}

/* Rivals, and rivals of rivals, are searched together. No such group has more than nine counters. */
static bool solve(struct search *search, uint64_t events)
{
	for (uint64_t group; events; events &= ~group) {
		group = events & -events;
		for (uint64_t before = 0; group != before;) {
			before = group;
			FOR_EACH_BIT(event, before)
				group |= search->rivals[event] & events;
		}
		if (__builtin_popcountll(group) > __builtin_popcountll(counters_of(search, group)) ||
		    !place(search, group, 0))
			return false;
	}
	return true;
}

static bool are_rivals(struct search *search, size_t first, size_t second)
{
	for (size_t i = 0; i < search->way_counts[first]; i++)
		for (size_t j = 0; j < search->way_counts[second]; j++)
			if (conflict(search, first, &search->ways[first][i], second,
			             &search->ways[second][j]))
				return true;
	return false;
}

void vpmu_counters_name(uint64_t counters, char *name, size_t size)
{
	size_t used = 0;

	*name = '\0';
	while (counters && used < size) {
		int first = __builtin_ctzll(counters), length = __builtin_ctzll(~(counters >> first));
		char last[16] = "";

		if (length > 1)
			snprintf(last, sizeof last, "-%d", (first + length - 1) % VPMU_FIRST_FIXED);
		used += (size_t)snprintf(name + used, size - used, "%s%s%d%s", used ? "," : "",
		                         first >= VPMU_FIRST_FIXED ? "fixed" : "", first % VPMU_FIRST_FIXED,
		                         last);
		counters &= ~(LOW_BITS(length) << first);
	}
}

static int explain(struct search *search, uint64_t events, struct vpmu_error *error)
{
	char counters[64];

	FOR_EACH_BIT(event, events)
		if (!solve(search, events & ~BIT(event)))
			events &= ~BIT(event);
	search->contested = 0;
	solve(search, events);
	*error->text = '\0';
	FOR_EACH_BIT(event, events)
		vpmu_fail(error, "%s%s%.38s", error->text, *error->text ? ", " : "",
		          search->requests[event].name);
	vpmu_counters_name(counters_of(search, events), counters, sizeof counters);
	if (!search->contested)
		return vpmu_fail(error, "%s: these %d events fit only counter%s %s; leave one out",
		                 error->text, __builtin_popcountll(events),
		                 strpbrk(counters, ",-") ? "s" : "", counters);
	if (search->contested == VPMU_SPARC_PCR)
		return vpmu_fail(
			error,
			"%s: both counters share the PCR's privilege mask; count the same rings in each",
			error->text);
	return vpmu_fail(
		error,
		"%s: these need different values in register %#x, and have no other to use; leave one out",
		error->text, search->contested);
}

/* A register that is written again moves to the end, so that what starts the counters comes last. */
static void add_setting(struct vpmu_assignment *assignment, const struct claim *claim)
{
	struct vpmu_setting added = { claim->msr, claim->value };
	size_t kept = 0;

	for (size_t i = 0; i < assignment->setting_count; i++) {
		if (assignment->settings[i].msr == claim->msr)
			added.value |= assignment->settings[i].value;
		else
			assignment->settings[kept++] = assignment->settings[i];
	}
	assignment->settings[kept] = added;
	assignment->setting_count = kept + 1;
}

int vpmu_assign(const struct vpmu_request *requests, size_t count, struct vpmu_assignment *assignment,
                struct vpmu_error *error)
{
	struct search search = { .requests = requests };

	if (count > VPMU_MAX_EVENTS)
		return vpmu_fail(error, "%zu events are more than any model has counters; give at most %d",
		                 count, VPMU_MAX_EVENTS);
	for (size_t i = 0; i < count; i++)
		search.way_counts[i] = find_ways(&requests[i], search.ways[i]);
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < count; j++)
			search.rivals[i] |= (uint64_t)are_rivals(&search, i, j) << j;
	if (!solve(&search, LOW_BITS(count)))
		return explain(&search, LOW_BITS(count), error);
	assignment->setting_count = 0;
	for (size_t i = 0; i < count; i++) {
		assignment->counters[i] = search.chosen[i]->counter;
		for (size_t j = 0; j < CLAIMS; j++)
			if (search.chosen[i]->claims[j].msr)
				add_setting(assignment, &search.chosen[i]->claims[j]);
	}
	return 0;
}
