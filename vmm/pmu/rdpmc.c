#include "vmm/pmu/rdpmc.h"

#include "vmm/x86.h"

#include <string.h>

enum { VECTOR_GP = 13, LONGEST_INSTRUCTION = 15 };

#define DR6_BREAKPOINTS UINT64_C(0xf)
#define DR6_SINGLE_STEP BIT(14)
#define DR7_FIRST_ON_EXECUTION UINT64_C(0x402)

/* Where the guest was when it faulted. */
struct frame {
	uint64_t error, rip, cs, rflags, rsp, ss;
};

struct kvm_guest_debug rdpmc_breakpoint(uint64_t address)
{
	return (struct kvm_guest_debug){
		.control = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_HW_BP,
		.arch.debugreg = { [0] = address, [7] = DR7_FIRST_ON_EXECUTION },
	};
}

void rdpmc_init(struct rdpmc_trap *trap, const struct kvm_cpu *cpu, const struct memory *memory)
{
	*trap = (struct rdpmc_trap){ .cpu = cpu, .memory = memory };
	cpu->run->kvm_valid_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
}

static int arm(struct rdpmc_trap *trap, uint32_t also, struct vpmu_error *error)
{
	struct kvm_guest_debug debug = rdpmc_breakpoint(trap->handler);

	debug.control |= also;
	trap->state = TRAP_ARMED;
	return KVM_CALL(trap->cpu->fd, KVM_SET_GUEST_DEBUG, &debug, error);
}

int rdpmc_follow_idt(struct rdpmc_trap *trap, struct vpmu_error *error)
{
	uint64_t handler;

	if (trap->state == TRAP_STEPPING ||
	    !x86_handler(trap->memory, &trap->cpu->run->s.regs.sregs, VECTOR_GP, &handler) ||
	    (trap->state == TRAP_ARMED && handler == trap->handler))
		return 0;
	trap->handler = handler;
	return arm(trap, 0, error);
}

static bool read_frame(const struct rdpmc_trap *trap, struct frame *frame)
{
	const struct kvm_sregs *sregs = &trap->cpu->run->s.regs.sregs;
	uint64_t rsp = trap->cpu->run->s.regs.regs.rsp;
	uint32_t words[6] = { 0 };

	if (sregs->efer & EFER_LMA)
		return x86_read(trap->memory, sregs, rsp, frame, sizeof *frame) == sizeof *frame;

	/* A 32-bit frame has the old stack only if the privilege level changed. */
	size_t size = x86_read(trap->memory, sregs, sregs->ss.base + rsp, words, sizeof words);
	bool same_level = (words[2] & 3) == (sregs->cs.selector & 3U);

	*frame = (struct frame){ words[0],
		                 words[1],
		                 words[2],
		                 words[3],
		                 same_level ? rsp + 16 : words[4],
		                 same_level ? sregs->ss.selector : words[5] };
	return size >= (same_level ? 16 : sizeof words) && !(frame->rflags & RFLAGS_VM);
}

/* Returns the length of the RDPMC at the address, or 0 for any other instruction. */
static size_t rdpmc_length(const struct rdpmc_trap *trap, uint64_t address, bool long_code)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3 };
	uint8_t code[LONGEST_INSTRUCTION];
	size_t size = x86_read(trap->memory, &trap->cpu->run->s.regs.sregs, address, code, sizeof code),
	       at = 0;

	while (at < size &&
	       (memchr(prefixes, code[at], sizeof prefixes) || (long_code && code[at] >> 4 == 4)))
		at++;
	return at + 2 <= size && code[at] == 0x0f && code[at + 1] == 0x33 ? at + 2 : 0;
}

static bool segment_for(const struct rdpmc_trap *trap, uint64_t selector, struct kvm_segment *segment)
{
	return (uint16_t)selector == segment->selector ||
	       x86_load_segment(trap->memory, &trap->cpu->run->s.regs.sregs, (uint16_t)selector, segment);
}

/*
 * Returns false if the #GP is the guest's own. The unwinding is done here because an IRET in the guest
 * would unblock NMIs in the middle of its PMI handler.
 */
static bool serve(struct rdpmc_trap *trap, struct vpmu_pmu *pmu)
{
	struct kvm_run *run = trap->cpu->run;
	struct kvm_regs *regs = &run->s.regs.regs;
	struct kvm_sregs *sregs = &run->s.regs.sregs;
	struct kvm_segment cs = sregs->cs, ss = sregs->ss;
	struct frame frame;
	uint64_t count;

	if (!read_frame(trap, &frame) || (uint32_t)frame.error || !segment_for(trap, frame.cs, &cs) ||
	    !segment_for(trap, frame.ss, &ss))
		return false;
	bool user = frame.cs & 3, long_code = (sregs->efer & EFER_LMA) && cs.l;
	size_t length =
		rdpmc_length(trap, long_code ? frame.rip : (uint32_t)(cs.base + frame.rip), long_code);

	if (!length || (user && !(sregs->cr4 & CR4_PCE)) ||
	    !vpmu_pmu_rdpmc(pmu, (uint32_t)regs->rcx, user ? VPMU_USER : VPMU_KERNEL, &count))
		return false;
	regs->rax = (uint32_t)count;
	regs->rdx = count >> 32;
	regs->rip = frame.rip + length;
	regs->rsp = frame.rsp;
	regs->rflags = frame.rflags & ~RFLAGS_RF;
	run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
	if (cs.selector != sregs->cs.selector || ss.selector != sregs->ss.selector) {
		sregs->cs = cs;
		sregs->ss = ss;
		run->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
	}
	return true;
}

static int raise_debug_exception(struct rdpmc_trap *trap, uint64_t dr6, struct vpmu_error *error)
{
	struct kvm_run *run = trap->cpu->run;
	struct kvm_debugregs registers;

	/* Setting the registers drops a pending exception, so it cannot wait for the next KVM_RUN. */
	if ((run->kvm_dirty_regs & KVM_SYNC_X86_REGS) &&
	    KVM_CALL(trap->cpu->fd, KVM_SET_REGS, &run->s.regs.regs, error))
		return -1;
	run->kvm_dirty_regs &= ~(__u64)KVM_SYNC_X86_REGS;
	if (KVM_CALL(trap->cpu->fd, KVM_GET_DEBUGREGS, &registers, error))
		return -1;
	registers.dr6 = (registers.dr6 & ~DR6_BREAKPOINTS) | (dr6 & DR6_SINGLE_STEP);
	if (KVM_CALL(trap->cpu->fd, KVM_SET_DEBUGREGS, &registers, error))
		return -1;
	return arm(trap, KVM_GUESTDBG_INJECT_DB, error);
}

/* kvm_amd steps the guest to find the moment for a waiting NMI, and those steps exit to us too. */
static bool is_kvms_own_step(const struct rdpmc_trap *trap, uint64_t dr6)
{
	struct kvm_vcpu_events events;
	struct vpmu_error ignored;

	return (dr6 & DR6_SINGLE_STEP) && !(trap->cpu->run->s.regs.regs.rflags & RFLAGS_TF) &&
	       KVM_CALL(trap->cpu->fd, KVM_GET_VCPU_EVENTS, &events, &ignored) == 0 && events.nmi.pending;
}

int rdpmc_debug_exit(struct rdpmc_trap *trap, struct vpmu_pmu *pmu, struct vpmu_error *error)
{
	/* RF does not get past the breakpoint on every KVM. One step with it off does. */
	static const struct kvm_guest_debug step = {
		.control = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_SINGLESTEP | KVM_GUESTDBG_BLOCKIRQ,
	};
	const struct kvm_run *run = trap->cpu->run;
	uint64_t dr6 = run->debug.arch.dr6;

	if (trap->state == TRAP_STEPPING)
		return arm(trap, 0, error);
	if (run->debug.arch.pc != trap->handler)
		return is_kvms_own_step(trap, dr6) ? 0 : raise_debug_exception(trap, dr6, error);
	if (serve(trap, pmu))
		return run->s.regs.regs.rflags & RFLAGS_TF
		               ? raise_debug_exception(trap, DR6_SINGLE_STEP, error)
		               : 0;
	trap->state = TRAP_STEPPING;
	return KVM_CALL(trap->cpu->fd, KVM_SET_GUEST_DEBUG, &step, error);
}
