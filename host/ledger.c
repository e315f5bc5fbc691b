#include "host/ledger.h"

#include "base/io.h"
#include "base/macros.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vpmu/occupancy.h>

struct account {
	struct standing standing;
	pid_t thread;
	struct meter meters[METER_KINDS];
	size_t cache;        /* the one that it is filling now */
	uint64_t retired_ns; /* 0 while it runs */
	double misses;       /* in the latest update */
	double held[MAX_CACHES];
};

/* The first accounts are the host's, one for each cache; with no cache known, there is just one. */
struct ledger {
	struct cache caches[MAX_CACHES];
	size_t cache_count, host_accounts;
	struct meter cpus[CPU_SETSIZE];
	bool counts_cpus;
	/* Guests' misses that were read before the CPU-wide count that includes them. */
	double early_misses[MAX_CACHES];
	uint64_t updated_ns, next_id;
	size_t count, metered;
	struct account *accounts;
};

static double lines_of(const struct cache *cache)
{
	return (double)cache->bytes / cache->line_bytes;
}

static struct account *open_account(struct ledger *ledger, const char *name, uint32_t vcpu)
{
	struct account *account = &ledger->accounts[ledger->count++];

	*account = (struct account){ .standing = { .id = ledger->next_id++, .vcpu = vcpu } };
	snprintf(account->standing.name, NAME_SIZE, "%s", name);
	for (int kind = 0; kind < METER_KINDS; kind++)
		account->meters[kind].fd = -1;
	for (int point = 0; point < CURVE_POINTS; point++)
		account->standing.curve[point] = -1;
	return account;
}

static void close_cpu_meters(struct ledger *ledger)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		close_fd(&ledger->cpus[cpu].fd);
}

static bool open_cpu_meters(struct ledger *ledger)
{
	struct vpmu_host host;

	vpmu_host_identify(&host);
	for (size_t i = 0; i < ledger->cache_count; i++) {
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
			if (!CPU_ISSET(cpu, &ledger->caches[i].cpus))
				continue;
			ledger->cpus[cpu].fd = meter_open_cpu(&host, cpu);
			if (ledger->cpus[cpu].fd < 0) {
				close_cpu_meters(ledger);
				return false;
			}
		}
	}
	return ledger->cache_count;
}

struct ledger *ledger_create(void)
{
	struct ledger *ledger = calloc(1, sizeof *ledger);

	if (!ledger || !(ledger->accounts = calloc(MAX_ROWS, sizeof *ledger->accounts))) {
		free(ledger);
		return NULL;
	}
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		ledger->cpus[cpu].fd = -1;
	ledger->cache_count = caches_find(ledger->caches);
	ledger->host_accounts = MAX(ledger->cache_count, 1);
	ledger->counts_cpus = open_cpu_meters(ledger);
	ledger->updated_ns = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < ledger->host_accounts; i++) {
		struct account *host = open_account(ledger, HOST_NAME, (uint32_t)i);

		host->cache = i;
		host->standing.metered = ledger->counts_cpus ? BIT(METER_MISSES) : 0;
		host->held[i] =
			ledger->cache_count ? lines_of(&ledger->caches[i]) : 0; /* a live cache is full */
	}
	return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
	if (!ledger)
		return;
	ledger_retire(ledger, ledger->host_accounts, UINT32_MAX);
	close_cpu_meters(ledger);
	free(ledger->accounts);
	free(ledger);
}

bool ledger_is_busy(const struct ledger *ledger)
{
	return ledger->metered;
}

size_t ledger_room(const struct ledger *ledger)
{
	return MAX_HOST_VCPUS - (ledger->count - ledger->host_accounts);
}

uint64_t ledger_add(struct ledger *ledger, const struct guest *guest, const int *meters)
{
	uint64_t first_id = ledger->next_id;

	ledger_update(ledger);
	for (uint32_t vcpu = 0; vcpu < guest->vcpus; vcpu++) {
		struct account *account = open_account(ledger, guest->name, vcpu);

		account->thread = guest->threads[vcpu];
		if (!meters)
			continue;
		account->standing.metered = LOW_BITS(METER_KINDS);
		ledger->metered++;
		for (int kind = 0; kind < METER_KINDS; kind++) {
			account->meters[kind].fd = *meters++;
			meter_advance(&account->meters[kind], 0);
		}
	}
	return first_id;
}

void ledger_note(struct ledger *ledger, uint64_t id, const char *notes)
{
	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->accounts[i].standing.id == id)
			snprintf(ledger->accounts[i].standing.notes, NOTES_SIZE, "%.*s", NOTES_SIZE - 1,
			         notes);
}

void ledger_set_service(struct ledger *ledger, uint64_t id, const struct service *service)
{
	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->accounts[i].standing.id == id)
			ledger->accounts[i].standing.service = *service;
}

static bool is_metered_now(const struct account *account)
{
	return account->meters[METER_MISSES].fd >= 0;
}

void ledger_retire(struct ledger *ledger, uint64_t first_id, uint32_t count)
{
	ledger_update(ledger);
	for (size_t i = ledger->host_accounts; i < ledger->count; i++) {
		struct account *account = &ledger->accounts[i];

		if (account->standing.id - first_id >= count)
			continue;
		account->retired_ns = ledger->updated_ns;
		ledger->metered -= is_metered_now(account);
		for (int kind = 0; kind < METER_KINDS; kind++)
			close_fd(&account->meters[kind].fd);
		for (size_t cache = 0; cache < ledger->cache_count; cache++) {
			ledger->accounts[cache].held[cache] += account->held[cache];
			account->held[cache] = 0;
		}
	}
}

void ledger_forget(struct ledger *ledger, uint64_t time_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < ledger->count; i++)
		if (!ledger->accounts[i].retired_ns || ledger->accounts[i].retired_ns > time_ns)
			ledger->accounts[kept++] = ledger->accounts[i];
	ledger->count = kept;
}

/* A thread's meters do not say where it ran, so its misses go to the cache of the CPU that it was last on. */
static void locate(const struct ledger *ledger, struct account *account)
{
	enum { FIELDS_FROM_NAME_TO_CPU = 37 };
	char path[64], text[1024];

	snprintf(path, sizeof path, "/proc/%d/task/%d/stat", account->thread, account->thread);
	const char *field = strrchr(read_text(path, text, sizeof text), ')');

	for (int i = 0; field && i < FIELDS_FROM_NAME_TO_CPU; i++)
		field = strchr(field + 1, ' ');
	for (size_t i = 0; field && i < ledger->cache_count; i++)
		if (CPU_ISSET(strtoul(field, NULL, 10), &ledger->caches[i].cpus))
			account->cache = i;
}

static void read_vcpu(struct ledger *ledger, struct account *account, uint64_t elapsed_ns)
{
	account->misses = 0;
	if (!is_metered_now(account))
		return;
	for (int kind = 0; kind < METER_KINDS; kind++) {
		struct tally tally = meter_advance(&account->meters[kind], elapsed_ns);

		tally_add(&account->standing.tallies[kind], tally);
		if (kind == METER_MISSES)
			account->misses = (double)tally.count;
	}
	if (ledger->cache_count > 1 && account->misses > 0)
		locate(ledger, account);
	ledger->early_misses[account->cache] += account->misses;
}

/* The host's misses are what is left of its CPUs' once the guests' are taken out. */
static void read_host(struct ledger *ledger, size_t cache, uint64_t elapsed_ns)
{
	struct account *host = &ledger->accounts[cache];
	struct tally all = { 0 };

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &ledger->caches[cache].cpus))
			tally_add(&all, meter_advance(&ledger->cpus[cpu], elapsed_ns));
	double guests = ledger->early_misses[cache];

	host->misses = MAX((double)all.count - guests, 0);
	/* Reading takes far less time than filling a cache, so a larger gap has some other cause. */
	ledger->early_misses[cache] =
		MIN(MAX(guests - (double)all.count, 0), lines_of(&ledger->caches[cache]) / 16);
	all.count = (uint64_t)host->misses;
	tally_add(&host->standing.tallies[METER_MISSES], all);
}

static void estimate(struct ledger *ledger, size_t cache)
{
	struct vpmu_tenant tenants[MAX_ROWS];

	for (size_t i = 0; i < ledger->count; i++) {
		const struct account *account = &ledger->accounts[i];

		tenants[i] = (struct vpmu_tenant){ account->cache == cache ? account->misses : 0,
			                           account->held[cache] };
	}
	vpmu_occupancy_update(lines_of(&ledger->caches[cache]), tenants, ledger->count);
	for (size_t i = 0; i < ledger->count; i++)
		ledger->accounts[i].held[cache] = tenants[i].held;
}

void ledger_update(struct ledger *ledger)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed_ns = now - ledger->updated_ns;

	ledger->updated_ns = now;
	for (size_t i = ledger->host_accounts; i < ledger->count; i++)
		read_vcpu(ledger, &ledger->accounts[i], elapsed_ns);
	for (size_t cache = 0; cache < ledger->cache_count; cache++) {
		if (ledger->counts_cpus)
			read_host(ledger, cache, elapsed_ns);
		estimate(ledger, cache);
	}
}

void ledger_snapshot(const struct ledger *ledger, uint64_t since_ns, struct snapshot *snapshot)
{
	snapshot->time_ns = ledger->updated_ns;
	snapshot->count = 0;
	for (size_t i = 0; i < ledger->count; i++) {
		const struct account *account = &ledger->accounts[i];
		double bytes = 0;

		if (account->retired_ns && account->retired_ns <= since_ns)
			continue;
		struct standing *standing = &snapshot->standings[snapshot->count++];

		*standing = account->standing;
		for (size_t cache = 0; cache < ledger->cache_count; cache++)
			bytes += account->held[cache] * ledger->caches[cache].line_bytes;
		standing->occupancy = standing->metered && ledger->cache_count ? (int64_t)bytes : -1;
		standing->cache_bytes =
			ledger->cache_count ? (int64_t)ledger->caches[account->cache].bytes : -1;
	}
}
