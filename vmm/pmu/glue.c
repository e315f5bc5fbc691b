#include "vmm/pmu/glue.h"

#include "base/io.h"
#include "base/macros.h"
#include "vmm/pmu/pmi.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

int glue_trap_msrs(int vm, const struct vpmu_model *model, struct vpmu_error *error)
{
	struct kvm_enable_cap exits = { .cap = KVM_CAP_X86_USER_SPACE_MSR,
		                        .args = { KVM_MSR_EXIT_REASON_FILTER } };
	struct kvm_msr_filter filter = { .flags = KVM_MSR_FILTER_DEFAULT_ALLOW };
	const struct vpmu_msr_range *msrs = vpmu_model_info(model)->msrs;
	uint8_t deny_all[KVM_MSR_FILTER_MAX_BITMAP_SIZE] = { 0 };

	for (size_t i = 0; msrs[i].count; i++)
		filter.ranges[i] = (struct kvm_msr_filter_range){
			.flags = KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
			.nmsrs = msrs[i].count,
			.base = msrs[i].first,
			.bitmap = deny_all,
		};
	return KVM_CALL(vm, KVM_ENABLE_CAP, &exits, error) ||
	                       KVM_CALL(vm, KVM_X86_SET_MSR_FILTER, &filter, error)
	               ? -1
	               : 0;
}

static void pass_on_doubt(void *context, enum vpmu_doubt doubt, const struct vpmu_event *event)
{
	struct glue *glue = context;
	const struct vm_config *config = glue->vcpu->vm->config;
	uint64_t key = event->code << 8 | doubt;
	char name[32] = "others";

	if (glue->doubt_count > GLUE_DOUBTS)
		return;
	for (unsigned i = 0; i < glue->doubt_count; i++)
		if (glue->doubts[i] == key)
			return;
	if (glue->doubt_count < GLUE_DOUBTS) {
		glue->doubts[glue->doubt_count] = key;
		vpmu_event_name(event, name, sizeof name);
	}
	glue->doubt_count++;
	config->doubt(config->context, glue->vcpu->index, doubt, name);
}

int glue_create(struct glue *glue, struct vcpu *vcpu, struct vpmu_error *error)
{
	const struct vm_config *config = vcpu->vm->config;

	*glue = (struct glue){ .vcpu = vcpu };
	if (config->pmu != VM_PMU_MODEL)
		return 0;
	struct vpmu_source *source = vpmu_perf_source(config->host, KICK_SIGNAL,
	                                              (struct vpmu_listener){ pass_on_doubt, glue }, error);

	glue->pmu = source ? vpmu_pmu_create(config->model, source, error) : NULL;
	rdpmc_init(&glue->trap, &vcpu->cpu, &vcpu->vm->memory);
	return glue->pmu ? 0 : -1;
}

void glue_destroy(struct glue *glue)
{
	vpmu_pmu_destroy(glue->pmu);
	glue->pmu = NULL;
}

void glue_wake(struct glue *glue)
{
	if (glue->pmu)
		vpmu_pmu_poll(glue->pmu);
}

void glue_msr(struct glue *glue)
{
	struct kvm_run *run = glue->vcpu->cpu.run;
	uint64_t value = run->msr.data;

	run->msr.error = run->exit_reason == KVM_EXIT_X86_WRMSR
	                         ? !vpmu_pmu_wrmsr(glue->pmu, run->msr.index, value)
	                         : !vpmu_pmu_rdmsr(glue->pmu, run->msr.index, &value);
	run->msr.data = value;
}

int glue_debug(struct glue *glue, struct vpmu_error *error)
{
	return rdpmc_debug_exit(&glue->trap, glue->pmu, error);
}

int glue_resume(struct glue *glue, struct vpmu_error *error)
{
	const struct vm *vm = glue->vcpu->vm;

	if (!glue->pmu)
		return 0;
	if (vpmu_pmu_resume(glue->pmu) &&
	    pmi_deliver(vm->fd, &glue->vcpu->cpu, vpmu_model_info(vm->config->model)->masks_lvtpc, error))
		return -1;
	return rdpmc_follow_idt(&glue->trap, error);
}
