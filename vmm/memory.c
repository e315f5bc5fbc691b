#include "vmm/memory.h"

#include "base/io.h"
#include "base/macros.h"
#include "base/units.h"
#include "vmm/kvm.h"
#include "vmm/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

/*
 * Huge pages save most of a boot's page faults. A memfd gets them only if the host is set up for that, but
 * root may have a tmpfs of its own that does.
 */
static int create_file(void)
{
	int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	bool made = context >= 0 && !fsconfig(context, FSCONFIG_SET_STRING, "huge", "within_size", 0) &&
	            !fsconfig(context, FSCONFIG_SET_STRING, "size", "0", 0) &&
	            !fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	int root = made ? fsmount(context, FSMOUNT_CLOEXEC, 0) : -1;
	int fd = root >= 0 ? openat(root, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;

	close_fd(&root);
	close_fd(&context);
	return fd >= 0 ? fd : memfd_create("guest memory", MFD_CLOEXEC);
}

int memory_create(struct memory *memory, int vm, uint64_t size, struct vpmu_error *error)
{
	uint64_t low = MIN(size, ADDRESS_PCI);
	int fd = create_file();
	void *mapping = fd < 0 || ftruncate(fd, (off_t)size)
	                        ? MAP_FAILED
	                        : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (mapping == MAP_FAILED) {
		close_fd(&fd);
		return vpmu_fail(error, "cannot make %s of guest memory: %m; %s", format_size(size).text,
		                 errno == EFBIG ? "raise 'ulimit -f'"
		                                : way_out("ask for less with --memory"));
	}
	madvise(mapping, size, MADV_HUGEPAGE);
	/* Linux and the boot tables touch little of the first, and clearing it all is a third of our start.
	 */
	madvise(mapping, 2 * MIB, MADV_NOHUGEPAGE);
	madvise(mapping, size, MADV_DONTDUMP);
	*memory = (struct memory){
		.fd = fd,
		.mapping = mapping,
		.size = size,
		.regions = { { 0, low, 0 }, { 4 * GIB, size - low, low } },
		.region_count = size > low ? 2 : 1,
	};
	for (unsigned i = 0; i < memory->region_count; i++) {
		struct kvm_userspace_memory_region slot = {
			.slot = i,
			.guest_phys_addr = memory->regions[i].start,
			.memory_size = memory->regions[i].size,
			.userspace_addr = (uintptr_t)(memory->mapping + memory->regions[i].offset),
		};

		if (KVM_CALL(vm, KVM_SET_USER_MEMORY_REGION, &slot, error))
			return -1;
	}
	return 0;
}

void memory_destroy(struct memory *memory)
{
	if (!memory->mapping)
		return;
	munmap(memory->mapping, memory->size);
	close(memory->fd);
	memory->mapping = NULL;
}

void *memory_at(const struct memory *memory, gpa_t address, uint64_t size)
{
	for (unsigned i = 0; i < memory->region_count; i++) {
		const struct memory_region *region = &memory->regions[i];
		uint64_t offset = address.at - region->start;

		if (offset < region->size && size <= region->size - offset)
			return memory->mapping + region->offset + offset;
	}
	return NULL;
}

bool memory_read(const struct memory *memory, gpa_t address, void *data, uint64_t size)
{
	const void *from = memory_at(memory, address, size);

	if (from)
		memcpy(data, from, size);
	return from != NULL;
}

bool memory_write(const struct memory *memory, gpa_t address, const void *data, uint64_t size)
{
	void *to = memory_at(memory, address, size);

	if (to)
		memcpy(to, data, size);
	return to != NULL;
}
