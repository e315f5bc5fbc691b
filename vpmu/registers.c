/* Serves a model's table of registers. */
#include "vpmu/engine.h"

#include <stdlib.h>

#define RDPMC_FIXED (1U << 30)
#define RDPMC_FAST (1U << 31)

static const struct msr *find(const struct vpmu_pmu *pmu, uint32_t number)
{
	uint8_t place = pmu->places[number % MSR_HASH];

	return place && pmu->msrs[place].number == number ? &pmu->msrs[place] : NULL;
}

static inline void retire(struct vpmu_pmu *pmu, unsigned ring)
{
	if (pmu->enabled & pmu->gate & (~pmu->started | pmu->instructions))
		vpmu_pmu_retire(pmu, ring);
}

bool vpmu_pmu_has_msr(const struct vpmu_pmu *pmu, uint32_t msr)
{
	return find(pmu, msr);
}

static uint64_t read_msr(struct vpmu_pmu *pmu, const struct msr *msr)
{
	switch (msr->kind) {
	case KIND_CONTROL:
		return pmu->registers[msr->index];
	case KIND_COUNTER:
	case KIND_COUNTER_32:
		return engine_read(pmu, msr->index);
	case KIND_STATUS:
		return engine_overflowed(pmu);
	case KIND_GATE:
		return pmu->gate;
	case KIND_CONSTANT:
		return msr->valid;
	case KIND_OWN:
		return pmu->model->read(pmu, msr->index);
	default:
		return 0;
	}
}

/* Returns false for a register that cannot be written. */
static bool write_msr(struct vpmu_pmu *pmu, const struct msr *msr, uint64_t value)
{
	switch (msr->kind) {
	case KIND_CONTROL:
		if (pmu->registers[msr->index] != value) {
			pmu->registers[msr->index] = value;
			pmu->model->program(pmu, msr->index);
		}
		return true;
	case KIND_COUNTER:
		engine_write(pmu, msr->index, value);
		return true;
	case KIND_COUNTER_32:
		engine_write(pmu, msr->index, (uint64_t)(int64_t)(int32_t)value);
		return true;
	case KIND_GATE:
		engine_set_gate(pmu, value);
		return true;
	case KIND_CLEAR:
		pmu->overflowed = engine_overflowed(pmu) & ~value;
		return true;
	case KIND_SET:
		pmu->overflowed |= value;
		return true;
	case KIND_OWN:
		if (pmu->model->write)
			pmu->model->write(pmu, msr->index, value);
		return pmu->model->write;
	default:
		return !pmu->model->strict;
	}
}

bool vpmu_pmu_rdmsr(struct vpmu_pmu *pmu, uint32_t number, uint64_t *value)
{
	const struct msr *msr = find(pmu, number);

	if (!msr)
		return false;
	*value = read_msr(pmu, msr);
	retire(pmu, VPMU_KERNEL);
	return true;
}

bool vpmu_pmu_wrmsr(struct vpmu_pmu *pmu, uint32_t number, uint64_t value)
{
	const struct msr *msr = find(pmu, number);

	if (!msr || (value & msr->faulting) || !write_msr(pmu, msr, value & msr->valid))
		return false;
	retire(pmu, VPMU_KERNEL);
	return true;
}

bool vpmu_pmu_rdpmc(struct vpmu_pmu *pmu, uint32_t selector, unsigned ring, uint64_t *value)
{
	const struct vpmu_model *model = pmu->model;
	bool fast = model->fast_rdpmc && (selector & RDPMC_FAST), fixed = selector & RDPMC_FIXED;
	uint32_t index = selector & ~(RDPMC_FIXED | (fast ? RDPMC_FAST : 0));

	if (index >= (fixed ? model->fixed : model->general))
		return false;
	*value =
		engine_read(pmu, fixed ? VPMU_FIRST_FIXED + index : index) & (fast ? UINT32_MAX : UINT64_MAX);
	retire(pmu, ring);
	return true;
}

struct vpmu_pmu *vpmu_pmu_create(const struct vpmu_model *model, struct vpmu_source *own,
                                 struct vpmu_source *shared, struct vpmu_error *error)
{
	struct vpmu_pmu *pmu = calloc(1, sizeof *pmu);
	uint8_t place = 0;

	if (!pmu) {
		vpmu_fail(error, "no memory for a PMU; free some and try again");
		return NULL;
	}
	pmu->model = model;
	pmu->own = own;
	pmu->shared = shared;
	pmu->value_mask = LOW_BITS(model->width);
	FOR_EACH_REGISTER(row, model) {
		for (uint8_t i = 0; i < row->count; i++) {
			uint32_t number = row->first + ((uint32_t)i << row->every_other);

			pmu->places[number % MSR_HASH] = ++place;
			pmu->msrs[place] = (struct msr){ number, row->kind, (uint8_t)(row->index + i),
				                         row->valid, model->strict ? ~row->valid : 0 };
		}
	}
	vpmu_pmu_reset(pmu);
	return pmu;
}

void vpmu_pmu_destroy(struct vpmu_pmu *pmu)
{
	if (pmu)
		vpmu_pmu_reset(pmu);
	free(pmu);
}
