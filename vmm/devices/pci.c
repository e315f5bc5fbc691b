#include "vmm/devices/pci.h"

#include "base/macros.h"
#include "vmm/layout.h"

static void put(uint8_t *space, unsigned offset, uint32_t value)
{
	memcpy(space + offset, &value, sizeof value);
}

static void decode_bar(struct pci_device *device)
{
	uint32_t bar;

	memcpy(&bar, device->config + PCI_BASE_ADDRESS_0, sizeof bar);
	device->bar = device->config[PCI_COMMAND] & PCI_COMMAND_MEMORY ? bar : 0;
}

void pci_add(struct pci_bus *bus, struct pci_device *device, const struct pci_ops *ops,
             struct pci_identity identity)
{
	uint32_t id = (uint32_t)identity.device << 16 | identity.vendor;

	device->ops = ops;
	pthread_mutex_init(&device->lock, NULL);
	put(device->config, PCI_VENDOR_ID, id);
	put(device->config, PCI_SUBSYSTEM_VENDOR_ID, id);
	put(device->config, PCI_CLASS_REVISION, identity.class_and_revision);
	if (ops) {
		put(device->config, PCI_BASE_ADDRESS_0, ADDRESS_PCI + bus->count * PCI_BAR_SIZE);
		put(device->writable, PCI_BASE_ADDRESS_0, ~(PCI_BAR_SIZE - 1U));
		put(device->config, PCI_COMMAND, PCI_COMMAND_MEMORY);
		put(device->writable, PCI_COMMAND,
		    PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
		decode_bar(device);
	}
	device->last_capability = PCI_CAPABILITY_LIST - PCI_CAP_LIST_NEXT;
	device->next_capability = PCI_STD_HEADER_SIZEOF;
	bus->slots[bus->count++] = device;
}

/* Linux believes in a bus only if it has a host bridge. The IDs are those of a generic virtual one. */
void pci_init(struct pci_bus *bus)
{
	pci_add(bus, &bus->bridge, NULL, (struct pci_identity){ 0x1b36, 0x0008, 0x06000000 });
}

unsigned pci_add_capability(struct pci_device *device, const void *capability, size_t size)
{
	uint8_t offset = device->next_capability;

	memcpy(device->config + offset, capability, size);
	device->config[device->last_capability + PCI_CAP_LIST_NEXT] = offset;
	device->config[PCI_STATUS] |= PCI_STATUS_CAP_LIST;
	device->last_capability = offset;
	device->next_capability = (uint8_t)(offset + roundup(size, 4));
	return offset;
}

static void access_config(struct pci_device *device, unsigned offset, struct access access)
{
	pthread_mutex_lock(&device->lock);
	if (!access.write) {
		access_block(access, device->config, sizeof device->config, offset);
	} else if (device->ops && offset + access.size <= sizeof device->config) {
		for (unsigned i = 0; i < access.size; i++)
			device->config[offset + i] ^=
				(device->config[offset + i] ^ access.data[i]) & device->writable[offset + i];
		decode_bar(device);
		device->ops->config_written(device);
	}
	pthread_mutex_unlock(&device->lock);
}

void pci_access_port(struct pci_bus *bus, uint16_t port, struct access access)
{
	uint32_t address = bus->address, slot = address >> 11 & 0x1f;
	bool enabled = address & BIT(31), on_bus_0_function_0 = !(address & 0x7fff0700);

	if (port == PORT_PCI_ADDRESS && access.size == sizeof address) {
		access_block(access, &address, sizeof address, 0);
		bus->address = address;
	} else if (port >= PORT_PCI_DATA && enabled && on_bus_0_function_0 && slot < bus->count) {
		access_config(bus->slots[slot], (address & 0xfc) + port - PORT_PCI_DATA, access);
	}
}

void pci_access_memory(struct pci_bus *bus, uint64_t address, struct access access)
{
	if (!access.write)
		memset(access.data, 0xff, access.size);
	for (unsigned i = 1; i < bus->count; i++) {
		struct pci_device *device = bus->slots[i];
		uint32_t bar = device->bar;

		if (bar && address - bar < PCI_BAR_SIZE) {
			pthread_mutex_lock(&device->lock);
			device->ops->access_bar(device, (uint32_t)(address - bar), access);
			pthread_mutex_unlock(&device->lock);
			return;
		}
	}
}

int pci_start(struct pci_bus *bus, struct vpmu_error *error)
{
	for (unsigned i = 1; i < bus->count; i++)
		if (bus->slots[i]->ops->start(bus->slots[i], error))
			return -1;
	return 0;
}

void pci_halt(struct pci_bus *bus)
{
	for (unsigned i = 1; i < bus->count; i++)
		bus->slots[i]->ops->halt(bus->slots[i]);
}

void pci_destroy(struct pci_bus *bus)
{
	for (; bus->count > 1; bus->count--)
		bus->slots[bus->count - 1]->ops->destroy(bus->slots[bus->count - 1]);
}
