/*
 * One VCPU's virtual PMU. The monitor hands it each access to a PMU register and each wake-up from its
 * source, and calls vpmu_pmu_resume before it enters the guest again. One thread makes all the calls.
 *
 * Counters have three kinds of number. An MSR number and an RDPMC selector come from the guest and mean
 * what the model says; the engine's own slots never appear in this interface.
 */
#ifndef VPMU_PMU_H
#define VPMU_PMU_H

#include <vpmu/host.h>

struct vpmu_model;
struct vpmu_pmu;

struct vpmu_msr_range {
	uint32_t first, count;
};

/* What a monitor must know of a model. */
struct vpmu_model_info {
	const char *name;
	/* The vendor string for CPUID leaf 0; Linux picks its driver by this. */
	const char *vendor;
	/* The MSRs to trap. A range of none ends the list. */
	const struct vpmu_msr_range *msrs;
	/* The highest basic and extended CPUID leaves that the model needs. */
	uint32_t top_leaf, top_extended_leaf;
	/* Whether delivering a PMI sets the mask bit of LVTPC. */
	bool masks_lvtpc;
};

/* Returns the index-th model, or NULL past the last. */
const struct vpmu_model *vpmu_model_at(size_t index);
/* Returns NULL for an unknown name. */
const struct vpmu_model *vpmu_model_find(const char *name);
/* The model that suits the host best. */
const struct vpmu_model *vpmu_model_for(const struct vpmu_host *host);
const struct vpmu_model_info *vpmu_model_info(const struct vpmu_model *model);

/*
 * Edits EAX, EBX, ECX and EDX of a CPUID leaf to describe the model: its signature, and as many counters
 * as the host can back exactly. The monitor has already hidden the host's own PMU.
 */
void vpmu_model_cpuid(const struct vpmu_model *model, const struct vpmu_host *host, uint32_t leaf,
                      uint32_t regs[4]);

/* The PMU owns the source from here on, even if this fails. It starts in its reset state. */
struct vpmu_pmu *vpmu_pmu_create(const struct vpmu_model *model, struct vpmu_source *source,
                                 struct vpmu_error *error);
void vpmu_pmu_destroy(struct vpmu_pmu *pmu);

/*
 * Each emulates one instruction, and credits it to the counters of instructions. A false result changes
 * nothing, and the guest must get #GP. The monitor checks CR4.PCE for RDPMC; ring is VPMU_USER or
 * VPMU_KERNEL.
 */
bool vpmu_pmu_rdmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t *value);
bool vpmu_pmu_wrmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value);
bool vpmu_pmu_rdpmc(struct vpmu_pmu *pmu, uint32_t selector, unsigned ring, uint64_t *value);

/* Call after the source's wake-up. A call without one does no harm. */
void vpmu_pmu_poll(struct vpmu_pmu *pmu);

/* Brings the source into line with the registers. True means: deliver one PMI, as LVTPC asks. */
bool vpmu_pmu_resume(struct vpmu_pmu *pmu);

#endif
