#include "vmm/boot/unpack.h"

#include "base/io.h"
#include "base/macros.h"

#include <archive.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEPT_KERNELS = 4 };

#define LARGEST_KERNEL (512 * MIB)
#define PREFIX "vmlinux-"

/* Someone else's directory, as under sudo with their HOME, could hold any kernel at all. */
static bool find_cache(char path[PATH_MAX])
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	struct stat status;

	if ((!cache && !home) || snprintf(path, PATH_MAX, "%s%s/vpmu", cache ? cache : home,
	                                  cache ? "" : "/.cache") > PATH_MAX / 2)
		return false;
	make_parents(path, 0700);
	mkdir(path, 0700);
	return stat(path, &status) == 0 && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static void make_room(const char *cache)
{
	char pattern[PATH_MAX + 16];
	glob_t found = { 0 };
	struct stat status, oldest_status = { 0 };
	const char *oldest = NULL;

	snprintf(pattern, sizeof pattern, "%s/" PREFIX "*", cache);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; found.gl_pathc >= KEPT_KERNELS && i < found.gl_pathc; i++) {
		if (stat(found.gl_pathv[i], &status) == 0 &&
		    (!oldest || status.st_atime < oldest_status.st_atime)) {
			oldest = found.gl_pathv[i];
			oldest_status = status;
		}
	}
	if (oldest)
		unlink(oldest);
	globfree(&found);
}

/* The payload ends with the unpacked size, which for gzip alone is part of the stream. */
static bool decompress(const struct file *packed, int fd)
{
	struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	uint32_t size;
	size_t done = 0;
	const void *block;

	memcpy(&size, packed->data + packed->size - sizeof size, sizeof size);
	archive_read_support_format_raw(archive);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_lz4(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	if (size <= LARGEST_KERNEL &&
	    archive_read_open_memory(archive, packed->data,
	                             packed->size - (*packed->data == 0x1f ? 0 : sizeof size)) == 0 &&
	    archive_read_next_header(archive, &entry) == 0) {
		size_t length;
		la_int64_t offset;

		while (done < size && archive_read_data_block(archive, &block, &length, &offset) == 0 &&
		       write_all(fd, block, length) == 0)
			done += length;
	}
	archive_read_free(archive);
	return done && done == size;
}

/* The file gets its name only once it is whole. */
static void fill(const char *cache, const char *entry, const struct file *packed)
{
	int fd = open(cache, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	char self[32];

	snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
	if (fd >= 0 && decompress(packed, fd) && fdatasync(fd) == 0) {
		make_room(cache);
		linkat(AT_FDCWD, self, AT_FDCWD, entry, AT_SYMLINK_FOLLOW);
	}
	close_fd(&fd);
}

bool unpack_kernel(const char *path, const struct file *packed, struct file *elf)
{
	char cache[PATH_MAX], entry[PATH_MAX + 128];
	struct vpmu_error ignored;
	struct stat status;

	if (packed->size <= sizeof(uint32_t) || stat(path, &status) || !find_cache(cache))
		return false;
	snprintf(entry, sizeof entry, "%s/" PREFIX "%lx-%lx-%lx.%lx", cache, status.st_ino, status.st_size,
	         status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
	if (access(entry, F_OK))
		fill(cache, entry, packed);
	return file_map(elf, entry, "kernel", &ignored) == 0;
}
