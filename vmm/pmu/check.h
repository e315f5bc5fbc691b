#ifndef VMM_PMU_CHECK_H
#define VMM_PMU_CHECK_H

#include <vpmu/error.h>

/* What KVM does with a guest's RDPMC when its own PMU is off. */
enum rdpmc_behaviour {
	RDPMC_FAULTS,
	RDPMC_ANSWERED, /* from its own idle counters, as kvm_amd 6.1 does */
};

/* Finds out by running one in a scratch VM. Returns -1 for a KVM on which it cannot be served. */
int rdpmc_check(int kvm, struct vpmu_error *error);

#endif
