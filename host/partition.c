#include "host/partition.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/resctrl.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GROUP RESCTRL_PREFIX "best-effort"

static const char *path_in(char path[PATH_MAX], const char *root, const char *name)
{
	snprintf(path, PATH_MAX, "%s/%s", root, name);
	return path;
}

static uint64_t read_number(const char *root, const char *name, int base)
{
	char path[PATH_MAX], text[32];

	return strtoull(read_text(path_in(path, root, name), text, sizeof text), NULL, base);
}

static bool write_thread(const char *root, const char *name, pid_t thread)
{
	char path[PATH_MAX], text[16];

	snprintf(text, sizeof text, "%d\n", thread);
	return write_text(path_in(path, root, name), text) == 0;
}

bool partition_set(const char *root, const struct cache *caches, size_t count, const uint64_t *floors)
{
	char path[PATH_MAX], schemata[32 * MAX_CACHES] = "L3:";
	uint64_t ways = (uint64_t)__builtin_popcountll(read_number(root, "info/L3/cbm_mask", 16));
	uint64_t fewest = read_number(root, "info/L3/min_cbm_bits", 10);
	size_t length = sizeof "L3:" - 1;
	bool fits = ways && ways < 64;

	for (size_t i = 0; i < count && fits; i++) {
		uint64_t kept = howmany(floors[i] * ways, caches[i].bytes);

		fits = kept + MAX(fewest, 1) <= ways;
		length += (size_t)snprintf(schemata + length, sizeof schemata - length, "%u=%lx%c",
		                           caches[i].id, fits ? LOW_BITS(ways - kept) : 0,
		                           i + 1 < count ? ';' : '\n');
	}
	if (fits && (mkdir(path_in(path, root, GROUP), 0755) == 0 || errno == EEXIST) &&
	    write_text(path_in(path, root, GROUP "/schemata"), schemata) == 0)
		return true;
	partition_remove(root);
	return false;
}

static bool is_anothers(const char *group)
{
	return *group && strncmp(group, RESCTRL_PREFIX, strlen(RESCTRL_PREFIX)) != 0;
}

bool partition_confine(const char *root, pid_t thread)
{
	struct membership groups = resctrl_membership(thread);

	return !is_anothers(groups.control) && !is_anothers(groups.monitoring) &&
	       write_thread(root, GROUP "/tasks", thread);
}

void partition_release(const char *root, pid_t thread)
{
	write_thread(root, "tasks", thread);
}

void partition_remove(const char *root)
{
	char path[PATH_MAX];

	rmdir(path_in(path, root, GROUP));
}
