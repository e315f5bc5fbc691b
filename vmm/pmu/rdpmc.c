#include "vmm/pmu/rdpmc.h"

#include "vmm/layout.h"
#include "vmm/pmu/sites.h"
#include "vmm/x86.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/ioctl.h>

/* Where the guest was when it faulted. */
struct frame {
	uint64_t error, rip, cs, rflags, rsp, ss;
};

static bool read_counter(const struct rdpmc *rdpmc, bool user)
{
	struct kvm_run *run = rdpmc->hook.cpu->run;
	struct kvm_regs *regs = &run->s.regs.regs;
	uint64_t count;

	if ((user && !((run->s.regs.sregs.cr4 | rdpmc->hidden_pce) & CR4_PCE)) ||
	    !vpmu_pmu_rdpmc(rdpmc->pmu, (uint32_t)regs->rcx, user ? VPMU_USER : VPMU_KERNEL, &count))
		return false;
	regs->rax = (uint32_t)count;
	regs->rdx = count >> 32;
	run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
	return true;
}

static bool read_frame(const struct hook *hook, struct frame *frame)
{
	const struct kvm_sregs *sregs = &hook->cpu->run->s.regs.sregs;
	uint64_t rsp = hook->cpu->run->s.regs.regs.rsp;
	uint32_t words[6] = { 0 };

	if (sregs->efer & EFER_LMA)
		return x86_read(hook->memory, sregs, rsp, frame, sizeof *frame) == sizeof *frame;

	/* A 32-bit frame has the old stack only if the privilege level changed. */
	size_t size = x86_read(hook->memory, sregs, sregs->ss.base + rsp, words, sizeof words);
	bool same_level = (words[2] & 3) == (sregs->cs.selector & 3U);

	*frame = (struct frame){ words[0],
		                 words[1],
		                 words[2],
		                 words[3],
		                 same_level ? rsp + 16 : words[4],
		                 same_level ? sregs->ss.selector : words[5] };
	return size >= (same_level ? 16 : sizeof words) && !(frame->rflags & RFLAGS_VM);
}

/* Returns the length of the RDPMC at the address, or 0 for any other instruction. A full decoder would slow
 * every one. */
static size_t rdpmc_length(const struct hook *hook, uint64_t address, bool long_code)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3 };
	uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = x86_read(hook->memory, &hook->cpu->run->s.regs.sregs, address, code, sizeof code),
	       at = 0;

	while (at < size &&
	       (memchr(prefixes, code[at], sizeof prefixes) || (long_code && code[at] >> 4 == 4)))
		at++;
	if (at + 2 > size)
		return 0;
	return (code[at] == 0x0f && code[at + 1] == 0x33) ||
	                       (code[at] == OPCODE_OUT && code[at + 1] == PORT_RDPMC)
	               ? at + 2
	               : 0;
}

static bool segment_for(const struct hook *hook, uint64_t selector, struct kvm_segment *segment)
{
	return (uint16_t)selector == segment->selector ||
	       x86_load_segment(hook->memory, &hook->cpu->run->s.regs.sregs, (uint16_t)selector, segment);
}

/*
 * Returns false if the #GP is the guest's own. The unwinding is done here because an IRET in the guest
 * would unblock NMIs in the middle of its PMI handler.
 */
static bool serve(struct rdpmc *rdpmc)
{
	const struct hook *hook = &rdpmc->hook;
	struct kvm_run *run = hook->cpu->run;
	struct kvm_regs *regs = &run->s.regs.regs;
	struct kvm_sregs *sregs = &run->s.regs.sregs;
	struct kvm_segment cs = sregs->cs, ss = sregs->ss;
	struct frame frame;

	if (!read_frame(hook, &frame) || (uint32_t)frame.error || !segment_for(hook, frame.cs, &cs) ||
	    !segment_for(hook, frame.ss, &ss))
		return false;
	bool user = frame.cs & 3, long_code = (sregs->efer & EFER_LMA) && cs.l;
	size_t length =
		rdpmc_length(hook, long_code ? frame.rip : (uint32_t)(cs.base + frame.rip), long_code);

	if (!length || !read_counter(rdpmc, user))
		return false;
	uint8_t *site = rdpmc->rewrites && !user && long_code && length == OUT_LENGTH
	                        ? x86_at(hook->memory, sregs, frame.rip, length)
	                        : NULL;

	if (site)
		site_rewrite(site, PORT_RDPMC);
	regs->rip = frame.rip + length;
	regs->rsp = frame.rsp;
	regs->rflags = frame.rflags & ~RFLAGS_RF;
	if (cs.selector != sregs->cs.selector || ss.selector != sregs->ss.selector) {
		sregs->cs = cs;
		sregs->ss = ss;
		run->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
	}
	return true;
}

int rdpmc_caught_fault(struct rdpmc *rdpmc, struct vpmu_error *error)
{
	if (serve(rdpmc))
		return hook_finish_step(&rdpmc->hook, error);
	int emulated = hook_pass_on(&rdpmc->hook, error);

	if (emulated > 0)
		vpmu_pmu_retire(rdpmc->pmu, VPMU_KERNEL, 1, 0);
	return emulated < 0 ? -1 : 0;
}

int rdpmc_rewritten(struct rdpmc *rdpmc, struct vpmu_error *error)
{
	const struct hook *hook = &rdpmc->hook;
	struct kvm_sregs *sregs = &hook->cpu->run->s.regs.sregs;

	if (read_counter(rdpmc, sregs->ss.dpl))
		return 1;
	return KVM_CALL(hook->cpu->fd, KVM_GET_SREGS, sregs, error)
	               ? -1
	               : site_fault(hook->cpu, hook->memory, error);
}

int rdpmc_move_cr4(struct rdpmc *rdpmc, struct vpmu_error *error)
{
	const struct hook *hook = &rdpmc->hook;
	struct kvm_run *run = hook->cpu->run;
	struct kvm_sregs sregs = run->s.regs.sregs;
	unsigned rest = OUT_LENGTH - site_overshoot(hook->cpu, hook->memory);
	uint8_t code[2] = { 0 };

	x86_read(hook->memory, &sregs, x86_linear_rip(run) + rest, code, sizeof code);
	bool high = code[0] == PREFIX_REX_B, write = (code[high] & ~7) == OPCODE_PUSH;
	__u64 *operand = x86_register(&run->s.regs.regs, (code[high] & 7U) | (unsigned)high << 3);

	if (!rdpmc->hides_pce || (code[high] & ~15) != OPCODE_PUSH)
		return 0; /* the guest's own OUT, to a port with nothing on it */
	sregs.cr4 = *operand & ~CR4_PCE & (x86_in_long_code(&sregs) ? UINT64_MAX : UINT32_MAX);
	if (sregs.ss.dpl ||
	    (write && sregs.cr4 != run->s.regs.sregs.cr4 && ioctl(hook->cpu->fd, KVM_SET_SREGS, &sregs)))
		return site_fault(hook->cpu, hook->memory, error);
	if (write)
		rdpmc->hidden_pce = *operand & CR4_PCE;
	else
		*operand = run->s.regs.sregs.cr4 | rdpmc->hidden_pce;
	run->s.regs.regs.rip += rest + 1 + high;
	run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
	vpmu_pmu_retire(rdpmc->pmu, VPMU_KERNEL, 1, 0);
	return 0;
}
