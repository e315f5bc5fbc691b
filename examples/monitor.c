/*
 * A monitor with one real-mode VCPU, to which libvpmu gives a K8's PMU on any host with counters.
 *
 *     cc -o monitor monitor.c $(pkg-config --cflags --libs vpmu)
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <vpmu/pmu.h>

/*
 * The guest, from address 0. Counter 0 counts a loop of ten million instructions, and counter 1 interrupts
 * after a million. It halts with the count in EAX and the number of interrupts in EBX.
 */
extern const char guest[], guest_start[], guest_end[];
__asm__(".pushsection .rodata; .code16\n"
        ".macro set msr, high, low; mov $\\msr, %ecx; mov $\\high, %edx; mov $\\low, %eax; wrmsr; .endm\n"
        "guest: .long 0, 0, nmi - guest\n"
        "nmi:   inc %ebx; iret\n"
        "guest_start:\n"
        "       set 0xc0010005, 0xffff, -1000000\n"
        "       set 0xc0010001, 0, 0x5300c0\n"
        "       set 0xc0010000, 0, 0x4300c0\n"
        "       mov $5000000, %esi\n"
        "1:     dec %esi; jnz 1b\n"
        "       mov $0xc0010004, %ecx; rdmsr; hlt\n"
        "guest_end: .code64; .popsection");

enum { MEMORY = 0x10000 };

#define MUST(call) must(call, #call)

static int must(int result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static void *map(size_t size, int fd)
{
	void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	MUST(at == MAP_FAILED ? -1 : 0);
	return at;
}

static struct kvm_run *run;

/* The source's wake-up must end KVM_RUN, even one that has not begun yet. */
static void wake(int signal)
{
	(void)signal;
	run->immediate_exit = 1;
}

static void doubt(void *context, enum vpmu_doubt why, const struct vpmu_event *event)
{
	char name[64];

	(void)context;
	vpmu_event_name(event, name, sizeof name);
	warnx("the count of %s is not exact (enum vpmu_doubt %d)", name, why);
}

/* A K8 has few enough MSRs to give each a range of its own. */
static void trap_msrs(int vm, const struct vpmu_model *model)
{
	struct kvm_enable_cap exits = { KVM_CAP_X86_USER_SPACE_MSR, .args = { KVM_MSR_EXIT_REASON_FILTER } };
	struct kvm_msr_filter filter = { 0 };
	__u8 denied[8] = { 0 };

	for (size_t i = 0; i < KVM_MSR_FILTER_MAX_RANGES && vpmu_model_msr(model, i); i++)
		filter.ranges[i] = (struct kvm_msr_filter_range){ KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
			                                          1, vpmu_model_msr(model, i), denied };
	MUST(ioctl(vm, KVM_ENABLE_CAP, &exits));
	MUST(ioctl(vm, KVM_X86_SET_MSR_FILTER, &filter));
}

static int create_vcpu(const struct vpmu_model *model)
{
	int kvm = MUST(open("/dev/kvm", O_RDWR)), vm = MUST(ioctl(kvm, KVM_CREATE_VM, 0));
	void *memory = memcpy(map(MEMORY, -1), guest, (size_t)(guest_end - guest));
	struct kvm_userspace_memory_region slot = { .memory_size = MEMORY, .userspace_addr = (size_t)memory };
	struct kvm_regs regs = { .rip = (__u64)(guest_start - guest), .rflags = 2 };
	struct kvm_sregs sregs;

	MUST(ioctl(vm, KVM_SET_TSS_ADDR, 0xfffbd000));
	MUST(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot));
	trap_msrs(vm, model);
	int vcpu = MUST(ioctl(vm, KVM_CREATE_VCPU, 0));

	run = map((size_t)MUST(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0)), vcpu);
	MUST(ioctl(vcpu, KVM_GET_SREGS, &sregs));
	sregs.cs.base = sregs.cs.selector = 0;
	MUST(ioctl(vcpu, KVM_SET_SREGS, &sregs));
	MUST(ioctl(vcpu, KVM_SET_REGS, &regs));
	return vcpu;
}

static void run_until_halt(int vcpu, struct vpmu_pmu *pmu)
{
	for (;;) {
		if (vpmu_pmu_resume(pmu)) /* a machine with a local APIC would do as LVTPC says */
			MUST(ioctl(vcpu, KVM_NMI, 0));
		int result = ioctl(vcpu, KVM_RUN, 0);
		bool woken = result < 0 && errno == EINTR;
		uint64_t value = run->msr.data;

		vpmu_pmu_pause(pmu, VPMU_KERNEL); /* real mode is ring 0 */
		if (woken) {
			run->immediate_exit = 0;
			vpmu_pmu_poll(pmu);
		} else if (MUST(result) == 0 && run->exit_reason == KVM_EXIT_X86_WRMSR) {
			run->msr.error = !vpmu_pmu_wrmsr(pmu, run->msr.index, value);
		} else if (run->exit_reason == KVM_EXIT_X86_RDMSR) {
			run->msr.error = !vpmu_pmu_rdmsr(pmu, run->msr.index, &value);
			run->msr.data = value;
		} else if (run->exit_reason == KVM_EXIT_HLT) {
			return;
		} else {
			errx(1, "unexpected exit %u", run->exit_reason);
		}
	}
}

int main(void)
{
	const struct vpmu_model *model = vpmu_model_find("k8");
	struct vpmu_host host = { 0 };
	struct vpmu_error error;
	struct kvm_regs regs;

	if (vpmu_host_keep_to_one_kind_of_core(&error) || vpmu_host_probe(&host, 0, &error) != VPMU_ACCESS_OK)
		errx(1, "%s", error.text);
	int vcpu = create_vcpu(model);

	MUST(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = wake }, NULL));
	struct vpmu_source *source =
		vpmu_perf_source(&host, SIGUSR1, (struct vpmu_listener){ .doubt = doubt }, &error);
	struct vpmu_pmu *pmu = source ? vpmu_pmu_create(model, source, NULL, &error) : NULL;

	if (!pmu)
		errx(1, "%s", error.text);
	run_until_halt(vcpu, pmu);
	MUST(ioctl(vcpu, KVM_GET_REGS, &regs));
	printf("instructions %u\ninterrupts %u\n", (unsigned)regs.rax, (unsigned)regs.rbx);
	vpmu_pmu_destroy(pmu);
	vpmu_source_destroy(source);
	return 0;
}
