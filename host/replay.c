#include "host/replay.h"

#include "base/macros.h"
#include "host/recording.h"
#include "host/tenancy.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { MAX_PLAYERS = 16384 };

/* A VCPU is remembered for as long as it has rows or lines, so memory does not grow with the file. */
struct player {
	struct row row; /* its latest; first, so that a player is its own key */
	struct occupant occupant;
	TAILQ_ENTRY(player) link;
};

TAILQ_HEAD(players, player);

struct replay {
	struct tenancy tenancy;
	int64_t cache_bytes, time_ns;
	char source[SOURCE_SIZE];
	FILE *output;
	bool begun;
	void *index;
	size_t count;
	struct players present, absent; /* with a row in this interval, in the file's order, and without */
};

static void write_player(const struct replay *self, struct player *player)
{
	struct row *row = &player->row;
	bool known = row->misses != ABSENT;

	row->occupancy = known ? whole_bytes(player->occupant.bytes) : ABSENT;
	row->evicted = known ? whole_bytes(player->occupant.lost_bytes) : ABSENT;
	row->cache = (int64_t)player->occupant.home;
	row->cache_bytes = self->cache_bytes;
	memcpy(row->source, self->source, SOURCE_SIZE);
	if (!known)
		*row->source = '\0';
	recording_write_row(self->output, row, row_misses_per(row, row->instructions),
	                    row_misses_per(row, row->references));
}

static void end_interval(struct replay *self)
{
	struct player *player, *next;

	tenancy_advance(&self->tenancy);
	for (player = TAILQ_FIRST(&self->absent); player; player = next) {
		next = TAILQ_NEXT(player, link);
		if (player->occupant.caches)
			continue;
		TAILQ_REMOVE(&self->absent, player, link);
		tdelete(player, &self->index, row_compare_owners);
		free(player);
		self->count--;
	}
	if (!self->begun)
		recording_write_header(self->output);
	self->begun = true;
	TAILQ_FOREACH(player, &self->present, link)
	{
		write_player(self, player);
		player->occupant.home = NO_CACHE;
	}
	TAILQ_CONCAT(&self->present, &self->absent, link);
	TAILQ_CONCAT(&self->absent, &self->present, link);
}

static struct player *find_player(struct replay *self, const struct row *row)
{
	/* Rows nearly always come in the order of the interval before. */
	struct player *player = TAILQ_FIRST(&self->absent);

	if (player && row_compare_owners(player, row) == 0)
		return player;
	struct player **found = tfind(row, &self->index, row_compare_owners);

	if (found)
		return *found;
	player = malloc(sizeof *player);
	if (player)
		*player = (struct player){ .row = *row, .occupant.home = NO_CACHE };
	if (!player || !tsearch(player, &self->index, row_compare_owners)) {
		free(player);
		return NULL;
	}
	TAILQ_INSERT_TAIL(&self->absent, player, link);
	self->count++;
	return player;
}

static int check_row(const struct replay *self, const struct row *row, const struct player *player,
                     struct vpmu_error *error)
{
	if (row->time_ns < self->time_ns)
		return vpmu_fail(error,
		                 "time_ns goes back from %" PRId64 " to %" PRId64 "; sort the rows by it",
		                 self->time_ns, row->time_ns);
	if (player->occupant.home != NO_CACHE)
		return vpmu_fail(
			error, "VCPU %" PRId64 " of '%s' has a second row at time_ns %" PRId64 "; remove one",
			row->vcpu, row->vm, row->time_ns);
	if (row->cache >= MAX_CACHES)
		return vpmu_fail(error, "cache is %" PRId64 "; number the caches from 0 to %d", row->cache,
		                 MAX_CACHES - 1);
	if (self->count > MAX_PLAYERS)
		return vpmu_fail(error, "more than %d VCPUs use the caches at once; give one host's rows",
		                 MAX_PLAYERS);
	return 0;
}

static int play_row(void *context, const struct row *row, struct vpmu_error *error)
{
	struct replay *self = context;

	if (row->time_ns > self->time_ns && self->count) {
		end_interval(self);
		if (ferror_unlocked(self->output))
			return vpmu_fail(error, "cannot write the rows: %m; send them elsewhere");
	}
	struct player *player = find_player(self, row);

	if (!player)
		return vpmu_fail(error, "no memory for the replay; free some");
	if (check_row(self, row, player, error))
		return ROW_REFUSED;
	self->time_ns = row->time_ns;
	player->row = *row;
	player->occupant.home = (size_t)MAX(row->cache, 0);
	player->occupant.references = row->misses == ABSENT ? 0 : (double)row->references;
	player->occupant.misses = (double)MAX(row->misses, 0);
	TAILQ_REMOVE(&self->absent, player, link);
	TAILQ_INSERT_TAIL(&self->present, player, link);
	self->tenancy.count = MAX(self->tenancy.count, player->occupant.home + 1);
	return tenancy_enter(&self->tenancy, &player->occupant)
	               ? 0
	               : vpmu_fail(error, "no memory for the replay; free some");
}

int replay(const char *path, uint64_t cache_bytes, enum vpmu_policy policy, FILE *output,
           struct vpmu_error *error)
{
	struct replay self = { .tenancy.policy = policy,
		               .cache_bytes = (int64_t)cache_bytes,
		               .output = output };

	TAILQ_INIT(&self.present);
	TAILQ_INIT(&self.absent);
	row_name_estimate(self.source, policy);
	for (size_t i = 0; i < MAX_CACHES; i++)
		self.tenancy.domains[i].lines = (double)cache_bytes / LINE_BYTES;
	int result = recording_read(path, play_row, &self, error);

	if (result >= 0)
		end_interval(&self);
	tdestroy(self.index, free);
	tenancy_free(&self.tenancy);
	return result;
}
