#include "vpmu/engine.h"

#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

static void add(struct vpmu_pmu *pmu, uint64_t slot, uint64_t events)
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

static void update(struct vpmu_pmu *pmu, uint64_t slots)
{
	FOR_EACH_BIT(slot, slots & pmu->backed) {
		struct counter *counter = &pmu->counters[slot];
		uint64_t now = pmu->source->ops->read(pmu->source, counter->handle);

		add(pmu, slot, now - counter->base);
		counter->base = now;
	}
}

static void stop(struct vpmu_pmu *pmu, uint64_t slots)
{
	update(pmu, slots);
	FOR_EACH_BIT(slot, slots & pmu->backed)
		pmu->source->ops->release(pmu->source, pmu->counters[slot].handle);
	pmu->started &= ~slots;
	pmu->backed &= ~slots;
}

/* The guest is not running, so a counter that starts late in an exit misses nothing. */
static void start_counting(struct vpmu_pmu *pmu)
{
	uint64_t slots = pmu->enabled & pmu->gate & ~pmu->started;

	FOR_EACH_BIT(slot, slots) {
		struct counter *counter = &pmu->counters[slot];

		counter->handle = pmu->source->ops->acquire(pmu->source, &counter->event);
		if (counter->handle >= 0) {
			counter->base = pmu->source->ops->read(pmu->source, counter->handle);
			pmu->backed |= BIT(slot);
		}
	}
	pmu->started |= slots;
	pmu->unwatched |= slots;
}

static uint64_t with_bit(uint64_t set, unsigned bit, bool on)
{
	return on ? set | BIT(bit) : set & ~BIT(bit);
}

uint64_t engine_read(struct vpmu_pmu *pmu, unsigned slot)
{
	update(pmu, BIT(slot));
	return pmu->counters[slot].value;
}

void engine_write(struct vpmu_pmu *pmu, unsigned slot, uint64_t value)
{
	update(pmu, BIT(slot));
	pmu->counters[slot].value = value & pmu->value_mask;
	pmu->unwatched |= BIT(slot);
}

void engine_program(struct vpmu_pmu *pmu, unsigned slot, const struct vpmu_event *event, bool interrupt)
{
	struct counter *counter = &pmu->counters[slot];

	if (memcmp(&counter->event, event, sizeof *event) == 0 &&
	    pmu->interrupting == with_bit(pmu->interrupting, slot, interrupt))
		return;
	stop(pmu, BIT(slot));
	counter->event = *event;
	pmu->enabled = with_bit(pmu->enabled, slot, event->rings);
	pmu->interrupting = with_bit(pmu->interrupting, slot, interrupt);
	pmu->instructions =
		with_bit(pmu->instructions, slot, event->meaning == VPMU_INSTRUCTIONS && !event->modifiers);
}

void engine_set_gate(struct vpmu_pmu *pmu, uint64_t gate)
{
	stop(pmu, pmu->started & ~gate);
	pmu->gate = gate;
}

uint64_t engine_overflowed(struct vpmu_pmu *pmu)
{
	update(pmu, pmu->backed);
	return pmu->overflowed;
}

/*
 * A trapped instruction never retires on the host's counters. It counts here after its own effect, so of
 * the two writes that start and stop a counter, exactly one is counted.
 */
static bool retire(struct vpmu_pmu *pmu, unsigned ring)
{
	start_counting(pmu);
	FOR_EACH_BIT(slot, pmu->instructions & pmu->backed) {
		if (pmu->counters[slot].event.rings & ring) {
			add(pmu, slot, 1);
			pmu->unwatched |= BIT(slot);
		}
	}
	return true;
}

bool vpmu_pmu_rdmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t *value)
{
	return pmu->model->rdmsr(pmu, msr, value) && retire(pmu, VPMU_KERNEL);
}

bool vpmu_pmu_wrmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value)
{
	return pmu->model->wrmsr(pmu, msr, value) && retire(pmu, VPMU_KERNEL);
}

bool vpmu_pmu_rdpmc(struct vpmu_pmu *pmu, uint32_t selector, unsigned ring, uint64_t *value)
{
	int slot = pmu->model->selector_to_slot(selector);

	if (slot < 0)
		return false;
	*value = engine_read(pmu, (unsigned)slot);
	return retire(pmu, ring);
}

void vpmu_pmu_poll(struct vpmu_pmu *pmu)
{
	update(pmu, pmu->backed);
	pmu->source->ops->poll(pmu->source);
	pmu->unwatched = pmu->backed;
}

bool vpmu_pmu_resume(struct vpmu_pmu *pmu)
{
	bool pmi = pmu->pmi;

	FOR_EACH_BIT(slot, pmu->unwatched & pmu->backed & pmu->interrupting) {
		const struct counter *counter = &pmu->counters[slot];

		pmu->source->ops->watch(pmu->source, counter->handle,
		                        counter->base + (pmu->value_mask + 1 - counter->value));
	}
	pmu->unwatched = 0;
	pmu->pmi = false;
	return pmi;
}

struct vpmu_pmu *vpmu_pmu_create(const struct vpmu_model *model, struct vpmu_source *source,
                                 struct vpmu_error *error)
{
	struct vpmu_pmu *pmu = malloc(sizeof *pmu);

	if (!pmu) {
		vpmu_fail(error, "no memory for a PMU; free some and try again");
		source->ops->destroy(source);
		return NULL;
	}
	*pmu = (struct vpmu_pmu){
		.model = model,
		.source = source,
		.value_mask = LOW_BITS(model->width),
		.gate = model->reset_gate,
	};
	return pmu;
}

void vpmu_pmu_destroy(struct vpmu_pmu *pmu)
{
	if (!pmu)
		return;
	stop(pmu, pmu->started); /* a last reading, so that a lost counter does not go unreported */
	pmu->source->ops->destroy(pmu->source);
	free(pmu);
}
