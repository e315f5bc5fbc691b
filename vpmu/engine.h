/*
 * The counter engine as models see it. A model decodes registers and says what each slot should do; the
 * engine does the arithmetic, finds overflows and talks to the source. A slot's number is its counter's.
 */
#ifndef VPMU_ENGINE_H
#define VPMU_ENGINE_H

#include "vpmu/model.h"

enum { ENGINE_SLOTS = VPMU_FIRST_FIXED + 3, ENGINE_REGISTERS = 96, ENGINE_MSRS = 96, MSR_HASH = 2048 };

struct counter {
	struct vpmu_event event;
	uint64_t value;
	uint64_t base; /* the source's count when value was last brought up to date */
	struct vpmu_source *source;
	int handle;
};

/* One register of a row. */
struct msr {
	uint32_t number;
	uint8_t kind, index;
	uint64_t valid, faulting;
};

struct vpmu_pmu {
	const struct vpmu_model *model;
	struct vpmu_source *own, *shared;
	uint64_t value_mask;

	/* Sets of slots. One counts while it is both enabled and gated. */
	uint64_t enabled, gate;
	uint64_t interrupting;
	uint64_t overflowed;   /* sticky; the model clears it */
	uint64_t instructions; /* count plain instructions, so emulated ones are credited */
	uint64_t started;      /* are known to be enabled and gated */
	uint64_t held;         /* have a handle, which they keep while the gate is shut */
	uint64_t running;      /* both */
	uint64_t unwatched;    /* their overflow has moved since the source was told */
	unsigned credits;
	bool pmi;

	uint64_t registers[ENGINE_REGISTERS];
	struct counter counters[ENGINE_SLOTS];

	/* By the low bits of its number, an MSR's place in the list. Place 0 is no register's. */
	uint8_t places[MSR_HASH];
	struct msr msrs[ENGINE_MSRS];
};

/* These are here so that the commonest accesses make no call but the source's. */
static inline void engine_add(struct vpmu_pmu *pmu, uint64_t slot, uint64_t events)
{
	struct counter *counter = &pmu->counters[slot];

	counter->value += events;
	if (counter->value > pmu->value_mask) {
		counter->value &= pmu->value_mask;
		pmu->overflowed |= BIT(slot);
		pmu->unwatched |= BIT(slot);
		pmu->pmi |= (pmu->interrupting & BIT(slot)) != 0;
	}
}

static inline void engine_update(struct vpmu_pmu *pmu, uint64_t slot)
{
	struct counter *counter = &pmu->counters[slot];
	uint64_t now = counter->source->ops->read(counter->source, counter->handle);

	engine_add(pmu, slot, now - counter->base);
	counter->base = now;
}

static inline uint64_t engine_read(struct vpmu_pmu *pmu, unsigned slot)
{
	if (pmu->running & BIT(slot))
		engine_update(pmu, slot);
	return pmu->counters[slot].value;
}

static inline void engine_write(struct vpmu_pmu *pmu, unsigned slot, uint64_t value)
{
	engine_read(pmu, slot); /* an overflow before the write still counts */
	pmu->counters[slot].value = value & pmu->value_mask;
	pmu->unwatched |= BIT(slot);
}

/* What a slot should count. With no rings it is disabled. */
struct setup {
	uint64_t code, extra;
	uint32_t modifiers;
	uint8_t rings;
	bool interrupt;
};

void engine_program(struct vpmu_pmu *pmu, unsigned slot, const struct setup *setup);
void engine_set_gate(struct vpmu_pmu *pmu, uint64_t gate);
/* Brings every counter up to date, and with them pmu->overflowed, which it returns. */
uint64_t engine_overflowed(struct vpmu_pmu *pmu);
/* Starts the slots that should be counting. The guest is not running, so a late start misses nothing. */
void engine_start(struct vpmu_pmu *pmu);

#endif
