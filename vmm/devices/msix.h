/* A PCI device's MSI-X interrupts. Every call is made with the device's lock held. */
#ifndef VMM_DEVICES_MSIX_H
#define VMM_DEVICES_MSIX_H

#include "vmm/devices/pci.h"

/* The table takes the first half of this much of the BAR, and the pending bits the second. */
enum { MSIX_VECTORS = 8, MSIX_SIZE = 0x1000 };

struct msix {
	int vm;
	const uint8_t *control; /* the high byte of the capability's control word */
	struct {
		uint32_t address_low, address_high, data, masked;
	} table[MSIX_VECTORS];
	uint64_t pending;
};

void msix_init(struct msix *msix, struct pci_device *device, int vm, uint32_t bar_offset);
void msix_access(struct msix *msix, uint32_t offset, struct access access);
/* A vector that does not exist is ignored. */
void msix_raise(struct msix *msix, unsigned vector);
/* Sends what was pending and is no longer masked. */
void msix_flush(struct msix *msix);

#endif
