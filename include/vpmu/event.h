/* What a counter counts, in terms that no one processor owns. */
#ifndef VPMU_EVENT_H
#define VPMU_EVENT_H

#include <stddef.h>
#include <stdint.h>

enum vpmu_meaning {
	VPMU_UNKNOWN,
	VPMU_CYCLES,
	VPMU_REF_CYCLES,
	VPMU_INSTRUCTIONS,
	VPMU_BRANCHES,
	VPMU_BRANCH_MISSES,
	VPMU_L1D_ACCESSES,
	VPMU_L1D_MISSES,
	VPMU_L2_REFERENCES,
	VPMU_L2_MISSES,
	VPMU_LLC_REFERENCES,
	VPMU_LLC_MISSES,
	VPMU_MEANINGS
};

/* Processors that share their event codes. */
enum vpmu_family { VPMU_FAMILY_NONE, VPMU_FAMILY_INTEL, VPMU_FAMILY_ZEN };

enum { VPMU_USER = 1, VPMU_KERNEL = 2 };

struct vpmu_event {
	/* Event and unit mask as the guest wrote them: perf's raw notation. */
	uint64_t code;
	/* Edge, invert and counter mask, in their places in an x86 event select. */
	uint32_t modifiers;
	uint16_t meaning;
	/* A host of this family may count the code as it is. NONE allows only the meaning. */
	uint8_t family;
	/* VPMU_USER, VPMU_KERNEL or both. */
	uint8_t rings;
};

/* Writes a name such as "branches" or "r1a2". */
void vpmu_event_name(const struct vpmu_event *event, char *name, size_t size);

#endif
