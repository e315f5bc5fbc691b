#include "vmm/pmu/check.h"

#include "base/io.h"
#include "base/macros.h"
#include "vmm/pmu/hook.h"

enum { GP_VECTOR_ENTRY = 13 * 4, CODE = 0x100, HANDLER = CODE + 2, STACK = 0x800 };

static int run_rdpmc(const struct kvm_cpu *cpu, const struct memory *memory, struct vpmu_error *error)
{
	static const uint8_t code[] = { 0x0f, 0x33, 0xf4 }; /* rdpmc; handler: hlt */
	static const uint32_t vector = HANDLER;
	struct kvm_guest_debug debug = hook_breakpoint(HANDLER);
	struct kvm_regs regs = { .rip = CODE, .rsp = STACK, .rflags = 2 };
	struct kvm_sregs sregs;

	memory_write(memory, GPA(CODE), code, sizeof code);
	memory_write(memory, GPA(GP_VECTOR_ENTRY), &vector, sizeof vector);
	if (KVM_CALL(cpu->fd, KVM_GET_SREGS, &sregs, error))
		return -1;
	sregs.cs.base = sregs.cs.selector = 0;
	if (KVM_CALL(cpu->fd, KVM_SET_SREGS, &sregs, error) ||
	    KVM_CALL(cpu->fd, KVM_SET_REGS, &regs, error) ||
	    KVM_CALL(cpu->fd, KVM_SET_GUEST_DEBUG, &debug, error) || KVM_CALL(cpu->fd, KVM_RUN, 0, error) ||
	    KVM_CALL(cpu->fd, KVM_GET_REGS, &regs, error))
		return -1;
	if (cpu->run->exit_reason == KVM_EXIT_DEBUG)
		return regs.rsp == STACK ? RDPMC_ANSWERED : RDPMC_FAULTS;
	return vpmu_fail(
		error,
		"this host's KVM ignores the hardware breakpoint through which vpmu serves RDPMC; use a Linux 6.12 host, the lab (scripts/lab), --pmu kvm or --pmu none");
}

int rdpmc_check(int kvm, struct vpmu_error *error)
{
	struct memory memory = { 0 };
	struct kvm_cpu cpu = { 0 };
	int vm = kvm_create_vm(kvm, false, error);
	bool failed =
		vm < 0 || memory_create(&memory, vm, PAGE, error) || kvm_create_cpu(&cpu, kvm, vm, 0, error);
	int behaviour = failed ? -1 : run_rdpmc(&cpu, &memory, error);

	kvm_destroy_cpu(&cpu);
	close_fd(&vm);
	memory_destroy(&memory);
	return behaviour;
}
