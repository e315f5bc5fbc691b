/* Runs a 64-bit kernel from one access to its PMU to the next, where that is quicker than entering the guest.
 */
#ifndef VMM_EMULATE_EMULATOR_H
#define VMM_EMULATE_EMULATOR_H

#include "vmm/emulate/blocks.h"

/* It starts out zeroed. */
struct emulator {
	uint64_t registers[REGISTERS];
	uint64_t rip, flags;
	unsigned instructions, branches; /* of the latest emulator_run */
	struct pages pages;
	struct blocks blocks;
};

/*
 * A visit lasts from the first of these to the second, and the guest's CPU does not run in between. It can
 * begin only in ring 0 of long mode, with no tracing, shadow stack or protection keys.
 */
bool emulator_begin(struct emulator *emulator, const struct memory *memory, const struct kvm_sync_regs *vcpu);
void emulator_end(const struct emulator *emulator, struct kvm_regs *regs);

/*
 * Stops at the next RDMSR, WRMSR or RDPMC, and returns its kind. Returns STEP_UNKNOWN if it has stopped at an
 * instruction that it does not know or that could fault, or soon after `most` instructions.
 */
enum step_kind emulator_run(struct emulator *emulator, unsigned most);

#endif
