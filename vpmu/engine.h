/*
 * The counter engine as models see it. A model decodes registers and says what each slot should do; the
 * engine does the arithmetic, finds overflows and talks to the source.
 */
#ifndef VPMU_ENGINE_H
#define VPMU_ENGINE_H

#include <vpmu/pmu.h>

enum { ENGINE_SLOTS = 16, ENGINE_REGISTERS = 16 };

/* All of the functions are required. */
struct vpmu_model {
	struct vpmu_model_info info;
	unsigned width;
	/* The slots whose gate is open after a reset. */
	uint64_t reset_gate;
	bool (*rdmsr)(struct vpmu_pmu *pmu, uint32_t msr, uint64_t *value);
	bool (*wrmsr)(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value);
	/* Returns the slot that an RDPMC selector names, or -1. */
	int (*selector_to_slot)(uint32_t selector);
	void (*cpuid)(const struct vpmu_host *host, uint32_t leaf, uint32_t regs[4]);
};

struct counter {
	struct vpmu_event event;
	uint64_t value;
	uint64_t base; /* the source's count when value was last brought up to date */
	int handle;
};

struct vpmu_pmu {
	const struct vpmu_model *model;
	struct vpmu_source *source;
	uint64_t value_mask;

	/* Sets of slots. One counts while it is both enabled and gated. */
	uint64_t enabled, gate;
	uint64_t interrupting;
	uint64_t overflowed;   /* sticky; the model clears it */
	uint64_t instructions; /* count plain instructions, so emulated ones are credited */
	uint64_t started;      /* have asked the source for a handle */
	uint64_t backed;       /* have got one */
	uint64_t unwatched;    /* their overflow has moved since the source was told */
	bool pmi;

	uint64_t registers[ENGINE_REGISTERS]; /* the model's own */
	struct counter counters[ENGINE_SLOTS];
};

uint64_t engine_read(struct vpmu_pmu *pmu, unsigned slot);
void engine_write(struct vpmu_pmu *pmu, unsigned slot, uint64_t value);
/* An event with no rings leaves the slot disabled. */
void engine_program(struct vpmu_pmu *pmu, unsigned slot, const struct vpmu_event *event, bool interrupt);
void engine_set_gate(struct vpmu_pmu *pmu, uint64_t gate);
/* Brings every counter up to date, and with them pmu->overflowed, which it returns. */
uint64_t engine_overflowed(struct vpmu_pmu *pmu);

#endif
