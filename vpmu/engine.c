#include "vpmu/engine.h"

#include <string.h>

/* Credited instructions bring an overflow nearer. The source hears of it after this many. */
enum { CREDITS_PER_WATCH = 64 };

static void release(struct vpmu_pmu *pmu, uint64_t slots)
{
	FOR_EACH_BIT(slot, slots & pmu->held)
		pmu->counters[slot].source->ops->release(pmu->counters[slot].source,
		                                         pmu->counters[slot].handle);
	pmu->held &= ~slots;
}

static void disable(struct vpmu_pmu *pmu, unsigned slot)
{
	engine_stop_slot(pmu, slot);
	release(pmu, BIT(slot));
	pmu->enabled &= ~BIT(slot);
	pmu->programmed &= ~BIT(slot);
}

bool engine_hold(struct vpmu_pmu *pmu, uint64_t slot)
{
	struct counter *counter = &pmu->counters[slot];

	if (counter->event.meaning == VPMU_NOTHING || !counter->source)
		return false;
	release(pmu, ~pmu->enabled); /* the source may need their counters */
	counter->handle = counter->source->ops->acquire(counter->source, &counter->event, counter->handle);
	pmu->held |= (uint64_t)(counter->handle >= 0) << slot;
	return counter->handle >= 0;
}

void engine_overflow(struct vpmu_pmu *pmu, uint64_t slot)
{
	pmu->counters[slot].value &= pmu->value_mask;
	pmu->overflowed |= BIT(slot);
	pmu->unwatched |= BIT(slot);
	pmu->pmi |= (pmu->interrupting & BIT(slot)) != 0;
}

void engine_start(struct vpmu_pmu *pmu)
{
	engine_set_gate(pmu, pmu->gate);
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
}

static const uint64_t *credits_for(const struct vpmu_pmu *pmu, const struct vpmu_event *event)
{
	if (event->modifiers || event->cores)
		return NULL;
	return event->meaning == VPMU_INSTRUCTIONS ? &pmu->instructions[event->rings]
	       : event->meaning == VPMU_BRANCHES   ? &pmu->branches[event->rings]
	                                           : NULL;
}

/* The others are times, misses and what misses cause. An instruction need not add to any of them. */
static bool follows_from_code(const struct vpmu_event *event)
{
	return BIT(event->meaning) &
	       (BIT(VPMU_UNKNOWN) | BIT(VPMU_INSTRUCTIONS) | BIT(VPMU_UOPS) | BIT(VPMU_BRANCHES) |
	        BIT(VPMU_L1D_ACCESSES) | BIT(VPMU_L1D_LOADS) | BIT(VPMU_L1D_STORES) | BIT(VPMU_L1I_ACCESSES));
}

void engine_program(struct vpmu_pmu *pmu, unsigned slot, const struct setup *setup)
{
	struct counter *counter = &pmu->counters[slot];
	struct vpmu_event *event = &counter->event;

	if (pmu->programmed & BIT(slot))
		disable(pmu, slot);
	if (!setup->rings)
		return;
	if (!event->rings || event->code != setup->code || event->extra != setup->extra ||
	    event->modifiers != setup->modifiers)
		identify(pmu, slot, setup);
	/* What lies outside the core does not know which ring a request came from. */
	event->rings = event->cores ? VPMU_USER | VPMU_KERNEL : setup->rings;
	static const uint64_t none;
	const uint64_t *credited = credits_for(pmu, event);

	counter->credited = credited ? credited : &none;
	pmu->crediting = with_bit(pmu->crediting, slot, credited);
	pmu->needs_processor =
		with_bit(pmu->needs_processor, slot,
	                 !credited && (event->rings & VPMU_KERNEL) && follows_from_code(event));
	pmu->enabled |= BIT(slot);
	pmu->programmed |= BIT(slot);
	pmu->interrupting = with_bit(pmu->interrupting, slot, setup->interrupt);
}

void vpmu_pmu_retire(struct vpmu_pmu *pmu, unsigned ring, uint64_t instructions, uint64_t branches)
{
	engine_credit(pmu->instructions, ring, instructions);
	engine_credit(pmu->branches, ring, branches);
}

bool vpmu_pmu_may_emulate(const struct vpmu_pmu *pmu)
{
	return !pmu->pmi && !(pmu->started & pmu->needs_processor);
}

void vpmu_pmu_pause(struct vpmu_pmu *pmu, unsigned ring)
{
	if (pmu->own && pmu->own->ops->leave)
		pmu->own->ops->leave(pmu->own, ring);
}

void vpmu_pmu_poll(struct vpmu_pmu *pmu)
{
	engine_overflowed(pmu);
	release(pmu, ~pmu->enabled);
	if (pmu->own && pmu->own->ops->poll)
		pmu->own->ops->poll(pmu->own);
	pmu->unwatched = pmu->running;
}

bool vpmu_pmu_resume(struct vpmu_pmu *pmu)
{
	uint64_t credited = pmu->instructions[VPMU_USER | VPMU_KERNEL];

	if (credited - pmu->watched_instructions >= CREDITS_PER_WATCH) {
		pmu->watched_instructions = credited;
		pmu->unwatched |= pmu->crediting;
	}
	FOR_EACH_BIT(slot, pmu->unwatched & pmu->running & pmu->interrupting) {
		const struct counter *counter = &pmu->counters[slot];
		uint64_t target = counter->base + (pmu->value_mask + 1 - counter->value);

		if (counter->source->ops->watch)
			counter->source->ops->watch(counter->source, counter->handle,
			                            MAX(target, *counter->credited) - *counter->credited);
	}
	bool pmi = pmu->pmi;

	pmu->unwatched = 0;
	pmu->pmi = false;
	if (pmu->own && pmu->own->ops->enter)
		pmu->own->ops->enter(pmu->own);
	return pmi;
}

void vpmu_pmu_reset(struct vpmu_pmu *pmu)
{
	/* Disabling takes a last reading, so that a lost counter does not go unreported. */
	FOR_EACH_BIT(slot, pmu->programmed)
		disable(pmu, (unsigned)slot);
	memset(pmu->registers, 0, sizeof pmu->registers);
	memset(pmu->counters, 0, sizeof pmu->counters);
	pmu->gate = pmu->model->reset_gate;
	pmu->overflowed = 0;
	pmu->pmi = false;
}
