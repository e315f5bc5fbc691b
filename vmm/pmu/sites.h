/*
 * Rewrites instructions in the guest as OUTs of the same length, which exit to us at once. In ring 3 they
 * fault instead, as RDPMC does.
 */
#ifndef VMM_PMU_SITES_H
#define VMM_PMU_SITES_H

#include "vmm/kvm.h"
#include "vmm/memory.h"

enum { OPCODE_OUT = 0xe6, OUT_LENGTH = 2 };
/* The OUT that stands for a move of CR4 is followed by a PUSH of the register to write, or a POP of that to
 * fill. */
enum { OPCODE_PUSH = 0x50, OPCODE_POP = 0x58, PREFIX_REX_B = 0x41 };

/* Overwrites two bytes of code that other VCPUs may be running. False if that cannot be done in one step. */
bool site_rewrite(uint8_t *code, uint8_t port);
/* Rewrites every RDPMC and every move to or from CR4, before the kernel runs. */
void sites_rewrite_kernel(const struct memory *memory, const struct code_map *code);

/* At an exit from such an OUT: how far past its start KVM has left RIP. That depends on how it was run. */
unsigned site_overshoot(const struct kvm_cpu *cpu, const struct memory *memory);
/* Gives the guest #GP at that OUT. */
int site_fault(const struct kvm_cpu *cpu, const struct memory *memory, struct vpmu_error *error);

#endif
