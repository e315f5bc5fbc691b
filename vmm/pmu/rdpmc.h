/*
 * Serves RDPMC, which KVM never hands to user space. With KVM's PMU off the instruction raises #GP, so a
 * hardware breakpoint waits at the guest's #GP handler. There we undo the exception and supply the count.
 */
#ifndef VMM_PMU_RDPMC_H
#define VMM_PMU_RDPMC_H

#include "vmm/kvm.h"
#include "vmm/memory.h"

#include <vpmu/pmu.h>

struct rdpmc_trap {
	const struct kvm_cpu *cpu;
	const struct memory *memory;
	uint64_t handler;
	enum { TRAP_OFF, TRAP_ARMED, TRAP_STEPPING } state;
};

void rdpmc_init(struct rdpmc_trap *trap, const struct kvm_cpu *cpu, const struct memory *memory);
/* LIDT does not exit, so the breakpoint is checked against the IDT after every exit that does. */
int rdpmc_follow_idt(struct rdpmc_trap *trap, struct vpmu_error *error);
int rdpmc_debug_exit(struct rdpmc_trap *trap, struct vpmu_pmu *pmu, struct vpmu_error *error);

/* The setting that breaks at one address. */
struct kvm_guest_debug rdpmc_breakpoint(uint64_t address);

#endif
