/* The processor that the guest sees: the host's features, our topology, and the model's vendor and PMU. */
#ifndef VMM_CPUID_H
#define VMM_CPUID_H

#include "vmm/vmm.h"

struct cpuid;

/* The caller frees it. */
struct cpuid *cpuid_create(int kvm, const struct vm_config *config, struct vpmu_error *error);
/* Gives a VCPU the leaves, with its own APIC ID in them, and the MSRs that go with them. */
int cpuid_apply(struct cpuid *cpuid, int kvm, int vcpu, unsigned index, struct vpmu_error *error);

#endif
