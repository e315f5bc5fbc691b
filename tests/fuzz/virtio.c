/* A disk's PCI transport and queue. The input plays the driver, and says when the device's thread would run.
 */
#include "tests/fuzz/support/fuzz.h"

#include "vmm/devices/virtio.h"
#include "vmm/layout.h"
#include "vmm/vm.h"

#include <linux/virtio_config.h>
#include <unistd.h>

enum { DESCRIPTORS = 0, AVAILABLE = 0x100, USED = 0x200, QUEUE_SIZE = 16, DISK_SIZE = 4096 };

static void write_bar(struct virtio *device, uint32_t offset, unsigned size, uint64_t value)
{
	device->pci.ops->access_bar(&device->pci, offset, (struct access){ (uint8_t *)&value, size, true });
}

static void start_driver(struct virtio *device)
{
	write_bar(device, VIRTIO_PCI_COMMON_GFSELECT, 4, 1);
	write_bar(device, VIRTIO_PCI_COMMON_GF, 4, BIT(VIRTIO_F_VERSION_1 - 32));
	write_bar(device, VIRTIO_PCI_COMMON_Q_SIZE, 2, QUEUE_SIZE);
	write_bar(device, VIRTIO_PCI_COMMON_Q_AVAILLO, 4, AVAILABLE);
	write_bar(device, VIRTIO_PCI_COMMON_Q_USEDLO, 4, USED);
	write_bar(device, VIRTIO_PCI_COMMON_Q_ENABLE, 2, 1);
	write_bar(device, VIRTIO_PCI_COMMON_STATUS, 1,
	          VIRTIO_CONFIG_S_DRIVER_OK | VIRTIO_CONFIG_S_FEATURES_OK);
}

static void describe(struct input *input, struct vring_desc *table)
{
	struct vring_desc *descriptor = &table[take(input, 1) % QUEUE_SIZE];

	descriptor->addr = take_number(input);
	descriptor->len = (uint32_t)take_number(input);
	descriptor->flags = (uint16_t)take(input, 1);
	descriptor->next = (uint16_t)take(input, 1);
}

static void act(struct input *input, struct vm *vm, struct virtio *device)
{
	enum { START, DESCRIBE, POKE, KICK, BAR, CONFIG, ACTIONS };
	unsigned choice = (unsigned)take(input, 1), action = choice % 8 % ACTIONS;
	uint64_t address = action >= POKE ? take(input, 2) : 0,
		 value = action >= POKE ? take_number(input) : 0;
	struct access access = { (uint8_t *)&value, 1U << (choice >> 3 & 3), choice >> 5 & 1 };
	struct vpmu_error error;

	if (action == START) {
		start_driver(device);
	} else if (action == DESCRIBE) {
		describe(input, (void *)(vm->memory.mapping + DESCRIPTORS));
	} else if (action == POKE) {
		memory_write(&vm->memory, GPA(address), access.data, access.size);
	} else if (action == KICK) {
		((struct vring_avail *)(vm->memory.mapping + AVAILABLE))->idx++;
		if (device->ops->work(device, NULL, &error))
			vm_fail(vm, &error);
	} else if (action == BAR) {
		pci_access_memory(&vm->pci, device->pci.bar + address % PCI_BAR_SIZE, access);
	} else {
		uint32_t selected = (uint32_t)(BIT(31) | (address & 0x18fc));

		pci_access_port(&vm->pci, PORT_PCI_ADDRESS, (struct access){ (uint8_t *)&selected, 4, true });
		access.size = MIN(access.size, 4); /* as wide as a port can be */
		pci_access_port(&vm->pci, (uint16_t)(PORT_PCI_DATA + address % 4), access);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct temporary disk = temporary_file((char[DISK_SIZE]){ 0 }, DISK_SIZE);
	struct vm vm = {
		.config = &(struct vm_config){ 0 }, .fd = -1, .stopped = -1, .memory = heap_memory(2 * PAGE)
	};
	struct vpmu_error error;

	pci_init(&vm.pci);
	int failed = virtio_blk_create(&vm, disk.path, &error);

	assert(!failed);
	while (input.size && !vm.stopping)
		act(&input, &vm, (struct virtio *)vm.pci.slots[vm.pci.count - 1]);
	pci_destroy(&vm.pci);
	off_t end = lseek(disk.fd, 0, SEEK_END);

	assert(end == DISK_SIZE);
	close(disk.fd);
	free(vm.memory.mapping);
	return 0;
}
