#include "host/caches.h"

#include "base/io.h"
#include "host/threads.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned id_of(int cpu)
{
	char path[64], text[16];

	snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index3/id", cpu);
	return (unsigned)strtoul(read_text(path, text, sizeof text), NULL, 10);
}

size_t caches_find(struct cache caches[MAX_CACHES])
{
	hwloc_topology_t topology;
	hwloc_obj_t found = NULL;
	size_t count = 0;

	if (hwloc_topology_init(&topology))
		return 0;
	/* Every CPU fills its cache, not only those on which we may run; and looking must not move us. */
	hwloc_topology_set_flags(
		topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
				  HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
				  HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
	if (hwloc_topology_load(topology) == 0)
		found = hwloc_get_obj_by_type(topology, HWLOC_OBJ_L3CACHE, 0);
	for (; found && count < MAX_CACHES; found = found->next_cousin) {
		struct cache *cache = &caches[count];

		cache->bytes = found->attr->cache.size;
		cache->id = id_of(hwloc_bitmap_first(found->cpuset));
		hwloc_cpuset_to_glibc_sched_affinity(topology, found->cpuset, &cache->cpus,
		                                     sizeof cache->cpus);
		count += cache->bytes != 0;
	}
	hwloc_topology_destroy(topology);
	return count;
}

size_t caches_locate(const struct cache *caches, size_t count, pid_t thread, size_t otherwise)
{
	int cpu = thread_last_cpu(thread);

	for (size_t i = 0; cpu >= 0 && i < count; i++)
		if (CPU_ISSET(cpu, &caches[i].cpus))
			return i;
	return otherwise;
}
