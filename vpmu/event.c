#include <vpmu/event.h>

#include <inttypes.h>
#include <stdio.h>

static const char *const names[VPMU_MEANINGS] = {
	[VPMU_CYCLES] = "cycles",
	[VPMU_REF_CYCLES] = "ref-cycles",
	[VPMU_INSTRUCTIONS] = "instructions",
	[VPMU_BRANCHES] = "branches",
	[VPMU_BRANCH_MISSES] = "branch-misses",
	[VPMU_L1D_ACCESSES] = "l1d-accesses",
	[VPMU_L1D_MISSES] = "l1d-misses",
	[VPMU_L2_REFERENCES] = "l2-references",
	[VPMU_L2_MISSES] = "l2-misses",
	[VPMU_LLC_REFERENCES] = "llc-references",
	[VPMU_LLC_MISSES] = "llc-misses",
};

void vpmu_event_name(const struct vpmu_event *event, char *name, size_t size)
{
	if (event->meaning == VPMU_UNKNOWN)
		snprintf(name, size, "r%" PRIx64, event->code);
	else
		snprintf(name, size, "%s", names[event->meaning]);
}
