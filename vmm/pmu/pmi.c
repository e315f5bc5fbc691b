/* No ioctl raises a local APIC's performance interrupt, so we read LVTPC and do what it says. */
#include "vmm/pmu/pmi.h"

#include "base/macros.h"
#include "vmm/layout.h"

#include <string.h>

enum { APIC_ID = 0x20, APIC_SPURIOUS = 0xf0, APIC_LVTPC = 0x340, MSR_X2APIC_LVTPC = 0x834 };
enum { MODE_FIXED = 0, MODE_NMI = 4 };

#define BASE_X2APIC BIT(10)
#define BASE_ENABLED BIT(11)
#define SPURIOUS_ENABLED BIT(8)
#define LVT_MASKED BIT(16)

static uint32_t apic_register(const struct kvm_lapic_state *apic, unsigned offset)
{
	uint32_t value;

	memcpy(&value, apic->regs + offset, sizeof value);
	return value;
}

int pmi_deliver(int vm, const struct kvm_cpu *cpu, bool mask_after, struct vpmu_error *error)
{
	struct kvm_lapic_state apic;

	if (KVM_CALL(cpu->fd, KVM_GET_LAPIC, &apic, error))
		return -1;
	uint32_t lvt = apic_register(&apic, APIC_LVTPC), mode = lvt >> 8 & 7;
	struct kvm_msi fixed = { .address_lo = ADDRESS_LAPIC | apic_register(&apic, APIC_ID) >> 24 << 12,
		                 .data = lvt & 0xff };

	if (!(cpu->run->apic_base & BASE_ENABLED) ||
	    !(apic_register(&apic, APIC_SPURIOUS) & SPURIOUS_ENABLED) || (lvt & LVT_MASKED))
		return 0;
	/*
	 * In xAPIC mode only KVM_SET_LAPIC could set the mask, and that restarts the timer and can lose an
	 * interrupt. There the entry stays unmasked.
	 */
	if (mask_after && (cpu->run->apic_base & BASE_X2APIC))
		kvm_set_msr(cpu->fd, MSR_X2APIC_LVTPC, lvt | LVT_MASKED);
	if (mode == MODE_NMI)
		return KVM_CALL(cpu->fd, KVM_NMI, 0, error);
	if (mode == MODE_FIXED)
		KVM_CALL(vm, KVM_SIGNAL_MSI, &fixed,
		         error); /* it fails for a vector that the APIC would drop */
	return 0;
}
