#include "tests/fuzz/support/fuzz.h"

#include "base/io.h"

#include <stdio.h>
#include <sys/mman.h>

uint64_t take(struct input *input, size_t bytes)
{
	uint64_t value = 0;

	bytes = MIN(bytes, input->size);
	memcpy(&value, input->data, bytes);
	input->data += bytes;
	input->size -= bytes;
	return value;
}

uint64_t take_number(struct input *input)
{
	uint64_t form = take(input, 1), value = take(input, 1U << (form & 3));

	return form & 4 ? ~value : value;
}

struct temporary temporary_file(const void *data, size_t size)
{
	struct temporary file = { memfd_create("input", MFD_CLOEXEC) };
	int failed = write_all(file.fd, data, size);

	assert(!failed);
	snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
	return file;
}

struct memory heap_memory(uint64_t size)
{
	uint8_t *mapping = aligned_alloc(PAGE, size);

	assert(mapping);
	memset(mapping, 0, size);
	return (struct memory){
		.fd = -1, .mapping = mapping, .size = size, .regions = { { .size = size } }, .region_count = 1
	};
}
