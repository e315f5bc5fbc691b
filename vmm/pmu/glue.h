/* Joins a VCPU to libvpmu. With no model in the VM's configuration, every call here does nothing. */
#ifndef VMM_PMU_GLUE_H
#define VMM_PMU_GLUE_H

#include "vmm/pmu/rdpmc.h"

/* Past this many different doubts on one VCPU, the rest are reported as one. */
enum { GLUE_DOUBTS = 16 };

struct glue {
	struct vcpu *vcpu;
	struct vpmu_pmu *pmu;
	struct rdpmc_trap trap;
	uint64_t doubts[GLUE_DOUBTS];
	unsigned doubt_count;
};

/* Makes the model's MSRs exit to us. Call it before the VM has VCPUs. */
int glue_trap_msrs(int vm, const struct vpmu_model *model, struct vpmu_error *error);

/* The rest are for the VCPU's own thread. */
int glue_create(struct glue *glue, struct vcpu *vcpu, struct vpmu_error *error);
void glue_destroy(struct glue *glue);
/* One for each kind of exit: a signal, an MSR access and a debug exception. */
void glue_wake(struct glue *glue);
void glue_msr(struct glue *glue);
int glue_debug(struct glue *glue, struct vpmu_error *error);
/* Follows every exit. */
int glue_resume(struct glue *glue, struct vpmu_error *error);

#endif
