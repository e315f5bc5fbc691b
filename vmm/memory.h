/* Guest RAM, and the one checked door into it. */
#ifndef VMM_MEMORY_H
#define VMM_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <vpmu/error.h>

/* A guest-physical address. It is a structure so that it cannot pass for a host pointer or a size. */
typedef struct {
	uint64_t at;
} gpa_t;

#define GPA(address) ((gpa_t){ address })

/* Where a loaded kernel's instructions are. */
struct code_map {
	struct {
		gpa_t start;
		uint64_t size;
	} ranges[32];
	unsigned count; /* 0 if they are not known */
	bool any_mode;  /* else they are all 64-bit */
};

struct memory_region {
	uint64_t start, size;
	uint64_t offset; /* in the file and in the mapping */
};

struct memory {
	int fd; /* a file, so that virtiofsd can map it too */
	uint8_t *mapping;
	uint64_t size;
	struct memory_region regions[2];
	unsigned region_count;
};

int memory_create(struct memory *memory, int vm, uint64_t size, struct vpmu_error *error);
void memory_destroy(struct memory *memory);

/* Returns NULL unless the whole range is RAM. The guest can change what is there at any time. */
void *memory_at(const struct memory *memory, gpa_t address, uint64_t size);
/* Both return false, and copy nothing, unless the whole range is RAM. */
bool memory_read(const struct memory *memory, gpa_t address, void *data, uint64_t size);
bool memory_write(const struct memory *memory, gpa_t address, const void *data, uint64_t size);

#endif
