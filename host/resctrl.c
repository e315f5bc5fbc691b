#include "host/resctrl.h"

#include "base/io.h"
#include "base/units.h"
#include "host/threads.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A user has one accountant at a time, so the user's ID says whose a group is. */
#define GROUP_PREFIX "mon_groups/" RESCTRL_PREFIX "%u-"

struct monitor {
	char path[PATH_MAX / 2];
};

void resctrl_sweep(const char *root)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof pattern, "%s/{,*/}" GROUP_PREFIX "*", root, geteuid());
	if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			rmdir(found.gl_pathv[i]);
	globfree(&found);
}

struct membership resctrl_membership(pid_t thread)
{
	struct membership groups = { 0 };
	char text[2 * NAME_MAX + 16];

	thread_read(thread, "cpu_resctrl_groups", text, sizeof text);
	sscanf(text, "res:%255[^\n]\nmon:%255[^\n]", groups.control, groups.monitoring);
	if (strcmp(groups.control, "/") == 0)
		*groups.control = '\0';
	return groups;
}

static bool monitors_occupancy(const char *root)
{
	char path[PATH_MAX], features[1024];

	snprintf(path, sizeof path, "%s/info/L3_MON/mon_features", root);
	return strstr(read_text(path, features, sizeof features), "llc_occupancy\n");
}

/* A thread can only join a monitoring group under its own control group, and leaves any other by it. */
struct monitor *resctrl_watch(const char *root, pid_t thread)
{
	char tasks[PATH_MAX], id[16];

	if (!monitors_occupancy(root))
		return NULL;
	struct membership groups = resctrl_membership(thread);
	struct monitor *monitor = *groups.monitoring ? NULL : malloc(sizeof *monitor);

	if (!monitor)
		return NULL;
	snprintf(monitor->path, sizeof monitor->path, "%s/%s/" GROUP_PREFIX "%d", root, groups.control,
	         geteuid(), thread);
	if (mkdir(monitor->path, 0755)) {
		free(monitor);
		return NULL;
	}
	snprintf(tasks, sizeof tasks, "%s/tasks", monitor->path);
	snprintf(id, sizeof id, "%d\n", thread);
	if (write_text(tasks, id) == 0)
		return monitor;
	resctrl_release(monitor);
	return NULL;
}

bool resctrl_read(const struct monitor *monitor, const struct cache *caches, size_t count, double *bytes)
{
	char path[PATH_MAX], text[32];
	uint64_t number;

	for (size_t i = 0; i < count; i++) {
		snprintf(path, sizeof path, "%s/mon_data/mon_L3_%02u/llc_occupancy", monitor->path,
		         caches[i].id);
		text[strcspn(read_text(path, text, sizeof text), "\n")] = '\0';
		if (!parse_count(text, &number)) /* "Unavailable" or "Error" */
			return false;
		bytes[i] = (double)number;
	}
	return count;
}

void resctrl_release(struct monitor *monitor)
{
	if (monitor)
		rmdir(monitor->path);
	free(monitor);
}
