/* A shared file system whose queues virtiofsd serves, over vhost-user (QEMU's docs/interop/vhost-user.rst).
 */
#include "vmm/devices/virtio.h"

#include "base/io.h"
#include "base/macros.h"
#include "vmm/command/virtiofsd.h"
#include "vmm/vm.h"

#include <errno.h>
#include <linux/vhost_types.h>
#include <linux/virtio_fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { QUEUES = 2, WATCHED_SERVER = QUEUES, VERSION = 1 };

enum request_code {
	SET_FEATURES = 2,
	SET_OWNER = 3,
	SET_MEM_TABLE = 5,
	SET_VRING_NUM = 8,
	SET_VRING_ADDR = 9,
	SET_VRING_BASE = 10,
	GET_VRING_BASE = 11,
	SET_VRING_KICK = 12,
	SET_VRING_CALL = 13,
};

struct memory_table {
	uint32_t count, padding;
	struct {
		uint64_t guest, size, host, offset;
	} regions[2];
};

struct __attribute__((packed)) message {
	uint32_t request, flags, size;
	uint8_t payload[sizeof(struct memory_table)];
};

struct file_system {
	struct virtio device;
	struct virtio_fs_config config;
	struct virtiofsd *server;
	int calls[QUEUES]; /* eventfds */
};

/* Sends the descriptor `copies` times. */
static bool send_message(struct file_system *fs, enum request_code request, const void *payload, size_t size,
                         int fd, size_t copies)
{
	struct message message = { .request = request, .flags = VERSION, .size = (uint32_t)size };

	memcpy(message.payload, payload, size);
	return send_with_fds(virtiofsd_socket(fs->server), &message, offsetof(struct message, payload) + size,
	                     (int[]){ fd, fd }, copies) == 0;
}

static bool tell(struct file_system *fs, enum request_code request, const void *payload, size_t size)
{
	return send_message(fs, request, payload, size, -1, 0);
}

static bool share_memory(struct file_system *fs)
{
	const struct memory *memory = &fs->device.vm->memory;
	struct memory_table table = { .count = memory->region_count };

	for (unsigned i = 0; i < table.count; i++) {
		table.regions[i].guest = memory->regions[i].start;
		table.regions[i].size = memory->regions[i].size;
		table.regions[i].host = (uintptr_t)(memory->mapping + memory->regions[i].offset);
		table.regions[i].offset = memory->regions[i].offset;
	}
	return send_message(fs, SET_MEM_TABLE, &table,
	                    offsetof(struct memory_table, regions) + table.count * sizeof table.regions[0],
	                    memory->fd, table.count);
}

static bool start_queue(struct file_system *fs, unsigned index)
{
	const struct virtio_queue *queue = &fs->device.queues[index];
	struct vhost_vring_state size = { index, queue->ring.size }, base = { index, 0 };
	struct vhost_vring_addr addresses = {
		.index = index,
		.desc_user_addr = (uintptr_t)queue->ring.descriptors,
		.used_user_addr = (uintptr_t)queue->ring.used,
		.avail_user_addr = (uintptr_t)queue->ring.available,
	};
	uint64_t wide_index = index;

	return !queue->ring.descriptors ||
	       (tell(fs, SET_VRING_NUM, &size, sizeof size) && tell(fs, SET_VRING_BASE, &base, sizeof base) &&
	        tell(fs, SET_VRING_ADDR, &addresses, sizeof addresses) &&
	        send_message(fs, SET_VRING_CALL, &wide_index, sizeof wide_index, fs->calls[index], 1) &&
	        send_message(fs, SET_VRING_KICK, &wide_index, sizeof wide_index, queue->kick, 1));
}

/* Without the protocol's own features, a queue runs as soon as it has a kick. */
static int start(struct virtio *device, struct vpmu_error *error)
{
	struct file_system *fs = (struct file_system *)device;
	bool started = tell(fs, SET_FEATURES, &device->accepted, sizeof device->accepted) && share_memory(fs);

	for (unsigned i = 0; i < QUEUES; i++)
		started = started && start_queue(fs, i);
	return started ? 0 : virtiofsd_explain(fs->server, error);
}

/* The answer comes once the server has let go of the queue. */
static bool stop_queue(struct file_system *fs, unsigned index)
{
	struct vhost_vring_state state = { index, 0 };
	struct message answer;
	size_t size = offsetof(struct message, payload) + sizeof state;
	ssize_t received;

	if (!tell(fs, GET_VRING_BASE, &state, sizeof state))
		return false;
	do
		received = recv(virtiofsd_socket(fs->server), &answer, size, MSG_WAITALL);
	while (received < 0 && errno == EINTR && !atomic_load(&fs->device.vm->stopping));
	return received == (ssize_t)size;
}

static int stop(struct virtio *device, struct vpmu_error *error)
{
	struct file_system *fs = (struct file_system *)device;

	for (unsigned i = 0; i < QUEUES; i++)
		if (device->queues[i].ring.descriptors && !stop_queue(fs, i))
			return virtiofsd_explain(fs->server, error);
	return 0;
}

static void watch(struct virtio *device, struct pollfd *watched)
{
	struct file_system *fs = (struct file_system *)device;

	for (unsigned i = 0; i < QUEUES; i++)
		watched[i].fd = fs->calls[i];
	watched[WATCHED_SERVER] = (struct pollfd){ .fd = virtiofsd_socket(fs->server), .events = POLLRDHUP };
}

static int work(struct virtio *device, const struct pollfd *watched, struct vpmu_error *error)
{
	eventfd_t ignored;

	for (unsigned i = 0; i < QUEUES; i++)
		if (watched[i].revents && eventfd_read(watched[i].fd, &ignored) == 0)
			virtio_interrupt(device, i);
	return watched[WATCHED_SERVER].revents
	               ? virtiofsd_explain(((struct file_system *)device)->server, error)
	               : 0;
}

static void destroy(struct virtio *device)
{
	for (unsigned i = 0; i < QUEUES; i++)
		close_fd(&((struct file_system *)device)->calls[i]);
	free(device);
}

static const struct virtio_ops file_system_ops = {
	.name = "files",
	.id = VIRTIO_ID_FS,
	.pci_class = 0x018000,
	.queues = QUEUES,
	.served_elsewhere = true,
	.start = start,
	.stop = stop,
	.watch = watch,
	.work = work,
	.destroy = destroy,
};

int virtio_fs_create(struct vm *vm, struct virtiofsd *server, const char *tag, struct vpmu_error *error)
{
	struct file_system *fs = calloc(1, sizeof *fs);

	if (!fs)
		return vpmu_fail(error, "no memory for the shared files; free some");
	fs->server = server;
	fs->config = (struct virtio_fs_config){ .num_request_queues = QUEUES - 1 };
	strncpy((char *)fs->config.tag, tag, sizeof fs->config.tag - 1);
	fs->device.ops = &file_system_ops;
	fs->device.features = BIT(VIRTIO_RING_F_INDIRECT_DESC) | BIT(VIRTIO_RING_F_EVENT_IDX);
	fs->device.config = &fs->config;
	fs->device.config_size = sizeof fs->config;
	for (unsigned i = 0; i < QUEUES; i++)
		fs->calls[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	tell(fs, SET_OWNER, "", 0); /* if the server has gone, the thread will see it */
	/* Descriptors that ran out above run out there too. */
	return virtio_add(vm, &fs->device, error);
}
