/* Passes each different doubt on to the VM's owner, once. */
#ifndef VMM_PMU_DOUBTS_H
#define VMM_PMU_DOUBTS_H

#include "vmm/vmm.h"

/* Past this many, the rest of each kind are reported as one. */
enum { MOST_DOUBTS = 32 };

struct doubts {
	const struct vm_config *config;
	unsigned vcpu, count;
	uint64_t keys[MOST_DOUBTS + VPMU_DOUBTS];
};

/* One thread at a time may call the listener. */
struct vpmu_listener doubts_listener(struct doubts *doubts, const struct vm_config *config, unsigned vcpu);

#endif
