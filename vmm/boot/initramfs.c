#include "vmm/boot/initramfs.h"

#include "base/macros.h"
#include "vmm/boot/blobs.h"
#include "vmm/terminal.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the order of loading. One that has no file is taken to be built in. */
static const struct {
	const char *path;
	bool for_command, for_disk;
} modules[] = {
	{ "drivers/virtio/virtio", true, true },
	{ "drivers/virtio/virtio_ring", true, true },
	{ "drivers/virtio/virtio_pci_legacy_dev", true, true },
	{ "drivers/virtio/virtio_pci_modern_dev", true, true },
	{ "drivers/virtio/virtio_pci", true, true },
	{ "drivers/char/virtio_console", true, false },
	{ "fs/fuse/fuse", true, false },
	{ "fs/fuse/virtiofs", true, false },
	{ "drivers/block/virtio_blk", false, true },
	{ "lib/crc16", false, true },
	{ "crypto/crc32c_generic", false, true },
	{ "fs/mbcache", false, true },
	{ "fs/jbd2/jbd2", false, true },
	{ "fs/ext4/ext4", false, true },
};

/* The kernel unpacks compressed modules itself. */
static const char *const module_suffixes[] = { ".ko", ".ko.xz", ".ko.zst", ".ko.gz" };

struct builder {
	struct archive *archive;
	FILE *job;
};

static la_ssize_t append(struct archive *archive, void *stream, const void *data, size_t size)
{
	(void)archive;
	return fwrite(data, 1, size, stream) == size ? (la_ssize_t)size : -1;
}

/* A failure shows when the archive is closed. */
static void add(struct builder *builder, const char *path, unsigned mode, const void *data, size_t size)
{
	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, path + 1);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)size);
	archive_write_header(builder->archive, entry);
	archive_write_data(builder->archive, data, size);
	archive_entry_free(entry);
}

static void add_record(struct builder *builder, enum job_record kind, const char *text)
{
	fprintf(builder->job, "%c%s%c", kind, text, '\0');
}

static int add_module(struct builder *builder, const char *directory, const char *module,
                      struct vpmu_error *error)
{
	for (size_t i = 0; i < COUNT_OF(module_suffixes); i++) {
		char path[PATH_MAX + 64], name[128];
		struct file file;

		snprintf(path, sizeof path, "%s/kernel/%s%s", directory, module, module_suffixes[i]);
		if (access(path, F_OK))
			continue;
		if (file_map(&file, path, "module", error))
			return -1;
		snprintf(name, sizeof name, INIT_DIRECTORY "%s", strrchr(path, '/'));
		add(builder, name, AE_IFREG | 0400, file.data, file.size);
		add_record(builder, JOB_MODULE, name);
		file_unmap(&file);
		break;
	}
	return 0;
}

static int add_modules(struct builder *builder, const struct boot *boot, struct vpmu_error *error)
{
	char directory[PATH_MAX];

	if (!image_find_modules(boot->image, directory))
		return 0;
	for (size_t i = 0; i < COUNT_OF(modules); i++)
		if (((modules[i].for_command && boot->config->command) ||
		     (modules[i].for_disk && boot->config->disk)) &&
		    add_module(builder, directory, modules[i].path, error))
			return -1;
	return 0;
}

/*
 * perf takes a pipe on standard input or output for its data file, so the command gets one there only where
 * it has data to carry. Elsewhere a pipe is best, because a socket cannot be opened again through /dev.
 */
static char kind_of_stream(int stream)
{
	struct stat status = { 0 };

	fstat(stream, &status);
	if (terminal_is_interactive() && isatty(stream))
		return STREAM_TERMINAL;
	return stream == STDERR_FILENO || S_ISFIFO(status.st_mode) ||
	                       (stream == STDIN_FILENO && S_ISREG(status.st_mode))
	               ? STREAM_PIPE
	               : STREAM_SOCKET;
}

static void add_command(struct builder *builder, const struct boot *boot)
{
	for (size_t i = 0; i < boot->share->count; i++)
		add_record(builder, JOB_SHARE, boot->share->paths[i]);
	add_record(builder, JOB_DIRECTORY, boot->share->directory);
	add_record(builder, JOB_STREAMS,
	           (char[]){ kind_of_stream(0), kind_of_stream(1), kind_of_stream(2), 0 });
	for (char **variable = environ; *variable; variable++)
		add_record(builder, JOB_VARIABLE, *variable);
	for (char *const *argument = boot->config->command; *argument; argument++)
		add_record(builder, JOB_ARGUMENT, *argument);
}

static int add_everything(struct builder *builder, const struct boot *boot, struct vpmu_error *error)
{
	char *job = NULL;
	size_t size = 0;

	builder->job = open_memstream(&job, &size);
	if (!builder->job)
		return vpmu_fail(error, "no memory for the guest's job; free some");
	add(builder, INIT_DIRECTORY, AE_IFDIR | 0700, NULL, 0);
	add(builder, INIT_PATH, AE_IFREG | 0700, blob_init, blob_init_size);
	int result = add_modules(builder, boot, error);

	if (boot->config->command)
		add_command(builder, boot);
	if (fclose(builder->job))
		result = vpmu_fail(error, "no memory for the guest's job; free some");
	add(builder, JOB_PATH, AE_IFREG | 0400, job, size);
	free(job);
	return result;
}

int initramfs_build(const struct boot *boot, struct file *archive, struct vpmu_error *error)
{
	char *data = NULL;
	FILE *stream = open_memstream(&data, &archive->size);
	struct builder builder = { .archive = archive_write_new() };
	int result = 0;

	if (!stream || !builder.archive || archive_write_set_format_cpio_newc(builder.archive) ||
	    archive_write_open(builder.archive, stream, NULL, append, NULL) ||
	    (result = add_everything(&builder, boot, error)) || archive_write_close(builder.archive))
		result = result ? -1 : vpmu_fail(error, "no memory for the initramfs; free some");
	archive_write_free(builder.archive);
	if (stream)
		fclose(stream);
	archive->data = (const uint8_t *)data;
	return result;
}
