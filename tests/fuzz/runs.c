/*
 * The emulator, as an exit for a PMU access starts it. The input changes the guest's code, page tables and
 * registers between exits.
 */
#include "tests/fuzz/support/fuzz.h"

#include "vmm/pmu/runs.h"

/* RAM is seen twice, a large page apart: as code, and as data. */
enum { TABLES = 0, CODE = 0x3000, END = 0x6000, AS_DATA = 2 * MIB, SELECT = 0x186 };

static void build_guest(const struct memory *memory, struct kvm_run *run)
{
	uint64_t code = PTE_PRESENT | PTE_ACCESSED, data = code | PTE_WRITABLE | PTE_DIRTY;

	for (uint64_t level = 0; level < 2; level++)
		memory_write(memory, GPA(TABLES + level * PAGE), &(uint64_t){ (level + 1) * PAGE | data }, 8);
	memory_write(memory, GPA(TABLES + 2 * PAGE), (uint64_t[]){ code | PTE_LARGE, data | PTE_LARGE }, 16);
	memory_write(memory, GPA(CODE), "\x0f\x30", ACCESS_LENGTH);
	run->s.regs.sregs =
		(struct kvm_sregs){ .cs.l = 1, .cr0 = CR0_PE | CR0_PG, .cr4 = CR4_PAE, .efer = EFER_LMA };
}

static void take_exit(struct input *input, struct runs *runs, unsigned choice)
{
	static const unsigned reasons[] = { KVM_EXIT_X86_WRMSR, KVM_EXIT_X86_RDMSR, KVM_EXIT_IO };
	struct kvm_run *run = runs->cpu->run;

	run->exit_reason = reasons[choice % COUNT_OF(reasons)];
	run->s.regs.regs =
		(struct kvm_regs){ .rip = CODE, .rcx = SELECT, .rbx = AS_DATA, .rsp = AS_DATA + END };
	*x86_register(&run->s.regs.regs, choice % R_ZERO) += take_number(input);
	if (runs_may_follow(runs))
		runs_go_on(runs);
	vpmu_pmu_resume(runs->pmu);
	assert(!run->immediate_exit);
}

static void act(struct input *input, struct runs *runs)
{
	enum { WRITE_CODE, WRITE_ANYWHERE, SYSTEM_REGISTER, EXIT, ACTIONS };
	unsigned choice = (unsigned)take(input, 1), action = choice % ACTIONS, detail = choice / ACTIONS;
	struct kvm_sregs *sregs = &runs->cpu->run->s.regs.sregs;

	if (action == EXIT) {
		take_exit(input, runs, detail);
	} else if (action == SYSTEM_REGISTER) {
		*(__u64 *[]){ &sregs->cr3, &sregs->cr4, &sregs->gs.base }[detail % 3] ^= take_number(input);
	} else {
		uint64_t at = action == WRITE_CODE ? CODE + ACCESS_LENGTH : take(input, 2) % END;

		for (unsigned i = 0; i <= detail; i++)
			memory_write(runs->memory, GPA(at + i), &(uint64_t){ take(input, 1) }, 1);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct memory memory = heap_memory(END);
	struct kvm_run run = { 0 };
	struct kvm_cpu cpu = { .fd = -1, .run = &run };
	struct fake_source fake = fake_source();
	struct runs runs = { &cpu, &memory, fake_pmu(vpmu_model_find("skylake"), &fake) };

	build_guest(&memory, &run);
	while (input.size)
		act(&input, &runs);
	runs_destroy(&runs);
	vpmu_pmu_destroy(runs.pmu);
	free(memory.mapping);
	return 0;
}
