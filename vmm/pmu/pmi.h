#ifndef VMM_PMU_PMI_H
#define VMM_PMU_PMI_H

#include "vmm/kvm.h"

/* Raises the interrupt that the VCPU's LVTPC asks for, if any. Call it on the VCPU's thread. */
int pmi_deliver(int vm, const struct kvm_cpu *cpu, bool mask_after, struct vpmu_error *error);

#endif
