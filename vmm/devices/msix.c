#include "vmm/devices/msix.h"

#include "base/macros.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>

enum {
	ENABLED = PCI_MSIX_FLAGS_ENABLE >> 8,
	ALL_MASKED = PCI_MSIX_FLAGS_MASKALL >> 8,
	PENDING_BITS = MSIX_SIZE / 2
};

void msix_init(struct msix *msix, struct pci_device *device, int vm, uint32_t bar_offset)
{
	const uint32_t capability[] = { PCI_CAP_ID_MSIX | (MSIX_VECTORS - 1) << 16, bar_offset,
		                        bar_offset + PENDING_BITS };
	unsigned control = pci_add_capability(device, capability, sizeof capability) + PCI_MSIX_FLAGS + 1;

	device->writable[control] = ENABLED | ALL_MASKED;
	msix->vm = vm;
	msix->control = &device->config[control];
	for (unsigned i = 0; i < MSIX_VECTORS; i++)
		msix->table[i].masked = PCI_MSIX_ENTRY_CTRL_MASKBIT;
}

void msix_flush(struct msix *msix)
{
	if ((*msix->control & (ENABLED | ALL_MASKED)) != ENABLED)
		return;
	FOR_EACH_BIT(i, msix->pending) {
		struct kvm_msi message = {
			.address_lo = msix->table[i].address_low,
			.address_hi = msix->table[i].address_high,
			.data = msix->table[i].data,
		};

		if (msix->table[i].masked & PCI_MSIX_ENTRY_CTRL_MASKBIT)
			continue;
		msix->pending &= ~BIT(i);
		ioctl(msix->vm, KVM_SIGNAL_MSI,
		      &message); /* one that the guest has aimed at nothing is lost */
	}
}

void msix_raise(struct msix *msix, unsigned vector)
{
	if (vector >= MSIX_VECTORS || !(*msix->control & ENABLED))
		return;
	msix->pending |= BIT(vector);
	msix_flush(msix);
}

void msix_access(struct msix *msix, uint32_t offset, struct access access)
{
	if (offset < PENDING_BITS)
		access_block(access, msix->table, sizeof msix->table, offset);
	else if (!access.write)
		access_block(access, &msix->pending, sizeof msix->pending, offset - PENDING_BITS);
	msix_flush(msix);
}
