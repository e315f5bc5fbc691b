#include "vpmu/engine.h"

#include <string.h>

/* Credited instructions bring an overflow nearer. The source hears of it after this many. */
enum { CREDITS_PER_WATCH = 64 };

static void stop(struct vpmu_pmu *pmu, uint64_t slots)
{
	FOR_EACH_BIT(slot, slots & pmu->running)
		engine_update(pmu, slot);
	pmu->started &= ~slots;
	pmu->running &= ~slots;
}

static void disable(struct vpmu_pmu *pmu, unsigned slot)
{
	struct counter *counter = &pmu->counters[slot];

	if (pmu->started & BIT(slot))
		stop(pmu, BIT(slot));
	if (pmu->held & BIT(slot))
		counter->source->ops->release(counter->source, counter->handle);
	pmu->held &= ~BIT(slot);
	pmu->enabled &= ~BIT(slot);
}

static bool hold(struct vpmu_pmu *pmu, uint64_t slot)
{
	struct counter *counter = &pmu->counters[slot];

	if (pmu->held & BIT(slot))
		return true;
	if (counter->event.meaning == VPMU_NOTHING || !counter->source)
		return false;
	counter->handle = counter->source->ops->acquire(counter->source, &counter->event, counter->handle);
	pmu->held |= (uint64_t)(counter->handle >= 0) << slot;
	return counter->handle >= 0;
}

void engine_start(struct vpmu_pmu *pmu)
{
	uint64_t slots = pmu->enabled & pmu->gate & ~pmu->started;

	FOR_EACH_BIT(slot, slots) {
		struct counter *counter = &pmu->counters[slot];

		if (hold(pmu, slot))
			counter->base = counter->source->ops->read(counter->source, counter->handle);
	}
	pmu->started |= slots;
	pmu->running = pmu->started & pmu->held;
	pmu->unwatched |= slots;
}

static uint64_t with_bit(uint64_t set, unsigned bit, bool on)
{
	return (set & ~BIT(bit)) | (uint64_t)on << bit;
}

static void identify(struct vpmu_pmu *pmu, unsigned slot, const struct setup *setup)
{
	struct counter *counter = &pmu->counters[slot];

	counter->event = model_event(pmu->model, setup->code, setup->extra);
	counter->event.modifiers = setup->modifiers;
	counter->source = counter->event.cores ? pmu->shared : pmu->own;
	counter->handle = -1;
	pmu->instructions = with_bit(pmu->instructions, slot,
	                             counter->event.meaning == VPMU_INSTRUCTIONS && !setup->modifiers);
}

void engine_program(struct vpmu_pmu *pmu, unsigned slot, const struct setup *setup)
{
	struct counter *counter = &pmu->counters[slot];
	struct vpmu_event *event = &counter->event;

	if (pmu->enabled & BIT(slot))
		disable(pmu, slot);
	if (!setup->rings)
		return;
	if (!event->rings || event->code != setup->code || event->extra != setup->extra ||
	    event->modifiers != setup->modifiers)
		identify(pmu, slot, setup);
	/* What lies outside the core does not know which ring a request came from. */
	event->rings = event->cores ? VPMU_USER | VPMU_KERNEL : setup->rings;
	pmu->enabled |= BIT(slot);
	pmu->interrupting = with_bit(pmu->interrupting, slot, setup->interrupt);
}

void engine_set_gate(struct vpmu_pmu *pmu, uint64_t gate)
{
	stop(pmu, ~gate);
	pmu->gate = gate;
}

uint64_t engine_overflowed(struct vpmu_pmu *pmu)
{
	FOR_EACH_BIT(slot, pmu->running)
		engine_update(pmu, slot);
	return pmu->overflowed;
}

/*
 * A trapped instruction never retires on the host's counters. It counts here after its own effect, so of
 * the two writes that start and stop a counter, exactly one is counted.
 */
void vpmu_pmu_retire(struct vpmu_pmu *pmu, unsigned ring)
{
	if (pmu->enabled & pmu->gate & ~pmu->started)
		engine_start(pmu);
	FOR_EACH_BIT(slot, pmu->instructions & pmu->running) {
		engine_add(pmu, slot, (pmu->counters[slot].event.rings & ring) != 0);
		if (++pmu->credits % CREDITS_PER_WATCH == 0)
			pmu->unwatched |= pmu->instructions;
	}
}

void vpmu_pmu_pause(struct vpmu_pmu *pmu, unsigned ring)
{
	if (pmu->own && pmu->own->ops->leave)
		pmu->own->ops->leave(pmu->own, ring);
}

void vpmu_pmu_poll(struct vpmu_pmu *pmu)
{
	engine_overflowed(pmu);
	if (pmu->own && pmu->own->ops->poll)
		pmu->own->ops->poll(pmu->own);
	pmu->unwatched = pmu->running;
}

bool vpmu_pmu_resume(struct vpmu_pmu *pmu)
{
	bool pmi = pmu->pmi;

	FOR_EACH_BIT(slot, pmu->unwatched & pmu->running & pmu->interrupting) {
		const struct counter *counter = &pmu->counters[slot];

		if (counter->source->ops->watch)
			counter->source->ops->watch(counter->source, counter->handle,
			                            counter->base + (pmu->value_mask + 1 - counter->value));
	}
	pmu->unwatched = 0;
	pmu->pmi = false;
	if (pmu->own && pmu->own->ops->enter)
		pmu->own->ops->enter(pmu->own);
	return pmi;
}

void vpmu_pmu_reset(struct vpmu_pmu *pmu)
{
	/* Disabling takes a last reading, so that a lost counter does not go unreported. */
	FOR_EACH_BIT(slot, pmu->enabled)
		disable(pmu, (unsigned)slot);
	memset(pmu->registers, 0, sizeof pmu->registers);
	memset(pmu->counters, 0, sizeof pmu->counters);
	pmu->gate = pmu->model->reset_gate;
	pmu->overflowed = 0;
	pmu->pmi = false;
}
