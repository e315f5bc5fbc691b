/* What the fuzz targets share. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "base/macros.h"
#include "tests/unit/support/source.h"
#include "vmm/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
	const uint8_t *data;
	size_t size;
};

/* Consumes a number of up to 8 bytes. Past the end, they are zeros. */
uint64_t take(struct input *input, size_t bytes);
/* Consumes a number of any width, so that small ones are as likely as large. */
uint64_t take_number(struct input *input);

struct temporary {
	int fd;
	char path[32];
};

/* A file that lasts until its descriptor is closed. */
struct temporary temporary_file(const void *data, size_t size);

/* Zeroed guest RAM from address 0. Its mapping is on the heap, where ASan guards both ends. */
struct memory heap_memory(uint64_t size);

/* Chooses among all the models, those of uncores included. */
const struct vpmu_model *take_model(struct input *input);
/* Plays the rest of the input as a guest's use of its PMU, and checks the promises of vpmu/pmu.h. */
void play_guest(struct input *input, const struct vpmu_model *model, struct vpmu_pmu *pmu,
                struct fake_source *fake);

#endif
