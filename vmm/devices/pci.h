/* One PCI bus, reached through ports 0xcf8 and 0xcfc. Each device has one 32-bit memory BAR. */
#ifndef VMM_DEVICES_PCI_H
#define VMM_DEVICES_PCI_H

#include "vmm/devices/access.h"

#include <linux/pci_regs.h>
#include <pthread.h>
#include <vpmu/error.h>

enum { PCI_SLOTS = 8, PCI_BAR_SIZE = 0x4000 };

struct pci_device;

/* All are required. The first two are called with the device's lock held. */
struct pci_ops {
	void (*access_bar)(struct pci_device *device, uint32_t offset, struct access access);
	void (*config_written)(struct pci_device *device);
	int (*start)(struct pci_device *device, struct vpmu_error *error);
	/* Ends the threads that `start` started. It may be called twice. */
	void (*halt)(struct pci_device *device);
	void (*destroy)(struct pci_device *device);
};

struct pci_device {
	const struct pci_ops *ops;
	pthread_mutex_t lock;
	uint8_t config[PCI_CFG_SPACE_SIZE], writable[PCI_CFG_SPACE_SIZE];
	uint8_t last_capability, next_capability;
	/* Where the BAR is decoded, or 0. Atomic, so that finding a device takes no device's lock. */
	_Atomic uint32_t bar;
};

struct pci_identity {
	uint16_t vendor, device;
	uint32_t class_and_revision;
};

struct pci_bus {
	_Atomic uint32_t address;
	struct pci_device bridge;
	struct pci_device *slots[PCI_SLOTS];
	unsigned count;
};

void pci_init(struct pci_bus *bus);
/* Plugs in a zeroed device, which the bus then owns. */
void pci_add(struct pci_bus *bus, struct pci_device *device, const struct pci_ops *ops,
             struct pci_identity identity);
/* Appends a read-only capability, filling in its link, and returns its offset. */
unsigned pci_add_capability(struct pci_device *device, const void *capability, size_t size);
void pci_access_port(struct pci_bus *bus, uint16_t port, struct access access);
void pci_access_memory(struct pci_bus *bus, uint64_t address, struct access access);
int pci_start(struct pci_bus *bus, struct vpmu_error *error);
void pci_halt(struct pci_bus *bus);
void pci_destroy(struct pci_bus *bus);

#endif
