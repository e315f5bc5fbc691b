#include <vpmu/event.h>

#include <inttypes.h>
#include <stdio.h>

static const char *const names[VPMU_MEANINGS] = {
	[VPMU_CYCLES] = "cycles",
	[VPMU_REF_CYCLES] = "ref-cycles",
	[VPMU_UNCORE_CYCLES] = "uncore-cycles",
	[VPMU_FRONT_END_STALLS] = "stalled-cycles-frontend",
	[VPMU_BACK_END_STALLS] = "stalled-cycles-backend",
	[VPMU_INSTRUCTIONS] = "instructions",
	[VPMU_UOPS] = "uops",
	[VPMU_BRANCHES] = "branches",
	[VPMU_BRANCH_MISSES] = "branch-misses",
	[VPMU_L1D_ACCESSES] = "L1-dcache-accesses",
	[VPMU_L1D_LOADS] = "L1-dcache-loads",
	[VPMU_L1D_STORES] = "L1-dcache-stores",
	[VPMU_L1D_MISSES] = "L1-dcache-misses",
	[VPMU_L1D_LOAD_MISSES] = "L1-dcache-load-misses",
	[VPMU_L1I_ACCESSES] = "L1-icache-loads",
	[VPMU_L1I_MISSES] = "L1-icache-load-misses",
	[VPMU_L2_REFERENCES] = "L2-references",
	[VPMU_L2_MISSES] = "L2-misses",
	[VPMU_L2_EVICTIONS] = "L2-evictions",
	[VPMU_LLC_REFERENCES] = "LLC-references",
	[VPMU_LLC_MISSES] = "LLC-misses",
	[VPMU_LLC_LOADS] = "LLC-loads",
	[VPMU_LLC_LOAD_MISSES] = "LLC-load-misses",
	[VPMU_LLC_STORES] = "LLC-stores",
	[VPMU_LLC_STORE_MISSES] = "LLC-store-misses",
	[VPMU_LLC_EVICTIONS] = "LLC-evictions",
	[VPMU_DRAM_ACCESSES] = "DRAM-accesses",
	[VPMU_NODE_LOADS] = "node-loads",
	[VPMU_NODE_LOAD_MISSES] = "node-load-misses",
	[VPMU_NODE_STORES] = "node-stores",
	[VPMU_NODE_STORE_MISSES] = "node-store-misses",
	[VPMU_DTLB_MISSES] = "dTLB-misses",
	[VPMU_DTLB_LOAD_MISSES] = "dTLB-load-misses",
	[VPMU_DTLB_STORE_MISSES] = "dTLB-store-misses",
	[VPMU_ITLB_REFILLS] = "iTLB-loads",
	[VPMU_ITLB_MISSES] = "iTLB-load-misses",
};

const char *vpmu_meaning_name(enum vpmu_meaning meaning)
{
	return names[meaning];
}

void vpmu_event_name(const struct vpmu_event *event, char *name, size_t size)
{
	if (names[event->meaning])
		snprintf(name, size, "%s", names[event->meaning]);
	else
		snprintf(name, size, "r%" PRIx64, event->code);
}
