#ifndef VMM_PMU_CHECK_H
#define VMM_PMU_CHECK_H

#include <vpmu/error.h>

/* Finds out, by running one in a scratch VM, whether this KVM lets us serve RDPMC. */
int rdpmc_check(int kvm, struct vpmu_error *error);

#endif
