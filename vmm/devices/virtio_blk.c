/* A disk backed by a raw file or a block device (virtio 1.2, section 5.2). */
#include "vmm/devices/virtio.h"

#include "base/io.h"
#include "base/macros.h"
#include "vmm/vm.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_blk.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { SECTOR = 512 };

struct disk {
	struct virtio device;
	struct virtio_blk_config config;
	int fd;
	bool has_warned;
};

/* The guest learns only that the request failed, so the cause is said here, once. */
static uint8_t host_failed(struct disk *disk, const char *action)
{
	const struct vm_config *config = disk->device.vm->config;
	struct vpmu_error warning;

	if (!disk->has_warned && config->warn && errno != EINTR) {
		vpmu_fail(&warning,
		          "warning: cannot %s disk %s: %m; the guest gets I/O errors until that is mended",
		          action, config->disk);
		config->warn(warning.text);
		disk->has_warned = true;
	}
	return VIRTIO_BLK_S_IOERR;
}

static uint8_t transfer(struct disk *disk, uint64_t sector, struct buffers *data, bool write)
{
	if (data->size % SECTOR || sector > disk->config.capacity ||
	    data->size / SECTOR > disk->config.capacity - sector)
		return VIRTIO_BLK_S_IOERR;
	for (off_t offset = (off_t)(sector * SECTOR); data->size;) {
		ssize_t done = (write ? pwritev : preadv)(disk->fd, data->pieces, data->count, offset);

		if (done <= 0)
			return done ? host_failed(disk, write ? "write" : "read") : VIRTIO_BLK_S_IOERR;
		offset += (off_t)buffers_skip(data, (size_t)done);
	}
	return VIRTIO_BLK_S_OK;
}

static uint8_t flush(struct disk *disk)
{
	return fdatasync(disk->fd) ? host_failed(disk, "flush") : VIRTIO_BLK_S_OK;
}

static uint8_t perform(struct disk *disk, struct request *request)
{
	static const char serial_number[VIRTIO_BLK_ID_BYTES] = "vpmu";
	struct virtio_blk_outhdr header;
	uint8_t status;

	if (buffers_read(&request->readable, &header, sizeof header) < sizeof header)
		return VIRTIO_BLK_S_IOERR;
	switch (header.type) {
	case VIRTIO_BLK_T_IN:
		return transfer(disk, header.sector, &request->writable, false);
	case VIRTIO_BLK_T_OUT:
		status = transfer(disk, header.sector, &request->readable, true);
		/* A driver that cannot ask for a flush is owed one with every write. */
		return status || (disk->device.accepted & BIT(VIRTIO_BLK_F_FLUSH)) ? status : flush(disk);
	case VIRTIO_BLK_T_FLUSH:
		return flush(disk);
	case VIRTIO_BLK_T_GET_ID:
		buffers_write(&request->writable, serial_number, sizeof serial_number);
		return VIRTIO_BLK_S_OK;
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

static int work(struct virtio *device, const struct pollfd *watched, struct vpmu_error *error)
{
	struct request request;

	(void)watched;
	while (!atomic_load(&device->vm->stopping) && virtqueue_pop(&device->queues[0].ring, &request)) {
		size_t room = request.writable.size;
		uint8_t *status = buffers_take_last(&request.writable);

		if (!status)
			return vpmu_fail(
				error,
				"the guest gave its disk a request with no room for a status; mend its driver");
		*status = perform((struct disk *)device, &request);
		virtio_complete(device, 0, &request, room - request.writable.size);
	}
	return 0;
}

static void destroy(struct virtio *device)
{
	close(((struct disk *)device)->fd);
	free(device);
}

static const struct virtio_ops disk_ops = {
	.name = "disk",
	.id = VIRTIO_ID_BLOCK,
	.pci_class = 0x018000,
	.queues = 1,
	.work = work,
	.destroy = destroy,
};

/* Returns the size. */
static off_t check_disk(int fd, const char *path, bool read_only, struct vpmu_error *error)
{
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	char magic[4] = { 0 };

	if (size < 0 || pread(fd, magic, sizeof magic, 0) < 0)
		return vpmu_fail(error, "cannot open disk %s: %m; %s", path,
		                 way_out("check the path and its permissions"));
	if (size < SECTOR)
		return vpmu_fail(
			error, "disk %s is smaller than one sector; give it a size, as with 'truncate -s 1G'",
			path);
	if (memcmp(magic, "QFI\xfb", sizeof magic) == 0)
		return vpmu_fail(error,
		                 "disk %s is a qcow2 image; make a raw one with 'qemu-img convert -O raw'",
		                 path);
	if (flock(fd, (read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) && errno == EWOULDBLOCK)
		return vpmu_fail(error, "disk %s is in use by another guest; stop that one, or use a copy",
		                 path);
	return size;
}

int virtio_blk_create(struct vm *vm, const char *path, struct vpmu_error *error)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	bool read_only = fd < 0 && (errno == EACCES || errno == EROFS);

	if (read_only)
		fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t size = check_disk(fd, path, read_only, error);
	struct disk *disk = size < 0 ? NULL : calloc(1, sizeof *disk);

	if (!disk) {
		close_fd(&fd);
		return size < 0 ? -1 : vpmu_fail(error, "no memory for a disk; free some");
	}
	disk->fd = fd;
	disk->config.capacity = (uint64_t)size / SECTOR;
	disk->config.seg_max = VIRTQUEUE_MAX_SIZE - 2;
	disk->device.ops = &disk_ops;
	disk->device.features =
		BIT(VIRTIO_BLK_F_SEG_MAX) | BIT(VIRTIO_BLK_F_FLUSH) | (read_only ? BIT(VIRTIO_BLK_F_RO) : 0);
	disk->device.config = &disk->config;
	disk->device.config_size = sizeof disk->config;
	return virtio_add(vm, &disk->device, error);
}
