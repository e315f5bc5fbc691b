/*
 * UltraSPARC: one PCR controls the two 32-bit halves of one PIC. A select means different things on the two
 * counters, so a code here has a bit above it for each counter on which it means that event.
 */
#include "vpmu/engine.h"

enum { COUNTERS = 2, WIDTH = 32 };
enum { PCR, PIC };
enum { PIC0 = 1 << 12, PIC1 = 1 << 13, BOTH = PIC0 | PIC1, SELECT = PIC0 - 1 };

#define PCR_PRIVILEGED BIT(0)
#define PCR_SYSTEM BIT(1)
#define PCR_USER BIT(2)
#define PCR_HYPERVISOR BIT(3)

struct chip {
	struct half {
		unsigned shift;
		uint64_t mask;
		uint64_t overflow; /* the PCR's flag, if it has one */
		uint64_t trap;     /* the bit that lets an overflow interrupt; 0 if it always does */
	} halves[COUNTERS];
	bool interrupts;
	uint64_t other_bits;
};

static const struct known_event ultra_events[] = {
	{ BOTH | 0x0, VPMU_CYCLES, .name = "Cycle_cnt" },
	{ BOTH | 0x1, VPMU_INSTRUCTIONS, .name = "Instr_cnt" },
	{ PIC0 | 0x8, VPMU_L1I_ACCESSES, .name = "IC_ref" },
	{ PIC0 | 0x9, VPMU_L1D_LOADS, .name = "DC_rd" },
	{ 0 },
};

static const struct known_event ultra12_events[] = {
	{ PIC0 | 0xa, VPMU_L1D_STORES, .name = "DC_wr" },
	{ PIC0 | 0xc, VPMU_LLC_REFERENCES, .name = "EC_ref" },
	{ PIC1 | 0x8, .name = "IC_hit" },
	{ PIC1 | 0x9, .name = "DC_rd_hit" },
	{ PIC1 | 0xa, .name = "DC_wr_hit" },
	{ PIC1 | 0xc, .name = "EC_hit" },
	{ 0 },
};

static const struct known_event ultra3_events[] = {
	{ PIC0 | 0x0a, VPMU_L1D_STORES, .name = "DC_wr" },
	{ PIC0 | 0x0c, VPMU_LLC_REFERENCES, .name = "EC_ref" },
	{ PIC1 | 0x08, VPMU_L1I_MISSES, .name = "IC_miss" },
	{ PIC1 | 0x09, VPMU_L1D_LOAD_MISSES, .name = "DC_rd_miss" },
	{ PIC1 | 0x0a, .name = "DC_wr_miss" },
	{ PIC1 | 0x0c, VPMU_LLC_MISSES, .name = "EC_misses" },
	{ PIC1 | 0x11, VPMU_ITLB_MISSES, .name = "ITLB_miss" },
	{ PIC1 | 0x12, VPMU_DTLB_MISSES, .name = "DTLB_miss" },
	{ 0 },
};

static const struct known_event ultra4_events[] = {
	{ PIC1 | 0x03, VPMU_L1D_STORES, .name = "DC_wr" },
	{ PIC0 | 0x2b, .name = "DC_wr_miss" },
	{ PIC1 | 0x09, VPMU_L1D_LOAD_MISSES, .name = "DC_rd_miss" },
	{ PIC0 | 0x0c, VPMU_L2_REFERENCES, .name = "L2_ref" },
	{ PIC1 | 0x0c, VPMU_L2_MISSES, .name = "L2_miss" },
	{ PIC1 | 0x31, VPMU_LLC_MISSES, .name = "L3_miss" },
	{ PIC1 | 0x11, VPMU_ITLB_MISSES, .name = "ITLB_miss" },
	{ PIC1 | 0x12, VPMU_DTLB_MISSES, .name = "DTLB_miss" },
	{ 0 },
};

static const struct known_event niagara_events[] = {
	{ PIC1 | 0, VPMU_INSTRUCTIONS, .name = "Instr_cnt" },
	{ PIC0 | 0, .name = "SB_full" },
	{ PIC0 | 1, .name = "FP_instr_cnt" },
	{ PIC0 | 2, VPMU_L1I_MISSES, .name = "IC_miss" },
	{ PIC0 | 3, VPMU_L1D_LOAD_MISSES, .name = "DC_miss" },
	{ PIC0 | 4, VPMU_ITLB_MISSES, .name = "ITLB_miss" },
	{ PIC0 | 5, VPMU_DTLB_MISSES, .name = "DTLB_miss" },
	{ PIC0 | 6, .name = "L2_imiss" },
	{ PIC0 | 7, VPMU_LLC_LOAD_MISSES, .name = "L2_dmiss_ld" },
	{ 0 },
};

/* A select of four bits, above a mask of eight. */
static const struct known_event niagara2_events[] = {
	{ BOTH | 0x2ff, VPMU_INSTRUCTIONS, .name = "Instr_cnt" },
	{ BOTH | 0x201, VPMU_BRANCHES, .name = "Br_completed" },
	{ BOTH | 0x202, .name = "Br_taken" },
	{ BOTH | 0x208, VPMU_L1D_LOADS, .name = "Instr_ld" },
	{ BOTH | 0x210, VPMU_L1D_STORES, .name = "Instr_st" },
	{ BOTH | 0x220, VPMU_NOTHING }, /* where Linux parks an idle counter */
	{ BOTH | 0x301, VPMU_L1I_MISSES, .name = "IC_miss" },
	{ BOTH | 0x302, VPMU_L1D_LOAD_MISSES, .name = "DC_miss" },
	{ BOTH | 0x320, VPMU_LLC_LOAD_MISSES, .name = "L2_dmiss_ld" },
	{ BOTH | 0xb04, VPMU_ITLB_MISSES, .name = "ITLB_miss" },
	{ BOTH | 0xb08, VPMU_DTLB_MISSES, .name = "DTLB_miss" },
	{ 0 },
};

static void identify(const struct vpmu_model *model, struct vpmu_event *event)
{
	FOR_EACH_EVENT(row, model)
		if (row->code == (event->code | BOTH))
			event->meaning = (uint8_t)row->meaning;
}

static void program(struct vpmu_pmu *pmu, unsigned index)
{
	const struct chip *chip = pmu->model->detail;
	uint64_t pcr = pmu->registers[PCR];

	(void)index;
	for (unsigned i = 0; i < COUNTERS; i++) {
		const struct half *half = &chip->halves[i];

		engine_program(
			pmu, i,
			&(struct setup){ .code = (pcr >> half->shift & half->mask) | (uint64_t)PIC0 << i,
		                         .rings = (pcr & PCR_USER ? VPMU_USER : 0) |
		                                  (pcr & PCR_SYSTEM ? VPMU_KERNEL : 0),
		                         .interrupt = chip->interrupts && (pcr & half->trap) == half->trap });
	}
}

static uint64_t read_own(struct vpmu_pmu *pmu, unsigned index)
{
	const struct chip *chip = pmu->model->detail;
	uint64_t pcr = pmu->registers[PCR];

	if (index == PIC)
		return engine_read(pmu, 0) | engine_read(pmu, 1) << WIDTH;
	FOR_EACH_BIT(i, engine_overflowed(pmu) & LOW_BITS(COUNTERS))
		pcr |= chip->halves[i].overflow;
	return pcr;
}

static void write_own(struct vpmu_pmu *pmu, unsigned index, uint64_t value)
{
	const struct chip *chip = pmu->model->detail;
	const struct half *halves = chip->halves;

	if (index == PIC) {
		engine_write(pmu, 0, value);
		engine_write(pmu, 1, value >> WIDTH);
		return;
	}
	pmu->registers[PCR] = value & (PCR_PRIVILEGED | PCR_SYSTEM | PCR_USER | chip->other_bits |
	                               halves[0].mask << halves[0].shift | halves[1].mask << halves[1].shift);
	program(pmu, PCR);
	pmu->overflowed = (value & halves[0].overflow ? 1 : 0) | (value & halves[1].overflow ? 2 : 0);
}

/* Both counters share the one choice of rings. */
static bool claim(const struct vpmu_model *model, const struct vpmu_event *event, unsigned counter,
                  unsigned way, struct claim claims[CLAIMS])
{
	const struct half *half = &((const struct chip *)model->detail)->halves[counter];
	uint64_t select = event->code & SELECT, counters = event->code & BOTH;
	uint64_t rings =
		(event->rings & VPMU_USER ? PCR_USER : 0) | (event->rings & VPMU_KERNEL ? PCR_SYSTEM : 0);

	claims[0] = (struct claim){ VPMU_SPARC_PCR, select << half->shift | rings, PCR_USER | PCR_SYSTEM };
	return !way && !event->modifiers && event->code <= (BOTH | SELECT) && select <= half->mask &&
	       (!counters || (counters & (uint64_t)PIC0 << counter));
}

static const struct register_row registers[] = { { VPMU_SPARC_PCR, 2, KIND_OWN, PCR, UINT64_MAX }, { 0 } };

static const struct chip ultra12 = { .halves = { { 4, 0xf }, { 11, 0xf } } };
static const struct chip ultra3 = { { { 4, 0x3f }, { 11, 0x3f } }, .interrupts = true };
static const struct chip niagara = { { { 4, 0x7, BIT(8) }, { 0, 0, BIT(9) } }, .interrupts = true };
static const struct chip niagara2 = { { { 6, 0xfff, BIT(18), BIT(4) }, { 19, 0xfff, BIT(31), BIT(5) } },
	                              .interrupts = true,
	                              .other_bits = PCR_HYPERVISOR | BIT(4) | BIT(5) };

#define SPARC(model_name, chip, ...)                                                                         \
	{                                                                                                    \
		.info = { .name = model_name }, .width = WIDTH, .general = COUNTERS,                         \
		.reset_gate = LOW_BITS(COUNTERS), .registers = { registers }, .events = { __VA_ARGS__ },     \
		.detail = &chip, .program = program, .claim = claim, .identify = identify, .read = read_own, \
		.write = write_own                                                                           \
	}

const struct vpmu_model vpmu_sparc_models[7] = {
	SPARC("ultra12", ultra12, ultra_events, ultra12_events),
	SPARC("ultra3", ultra3, ultra_events, ultra3_events),
	SPARC("ultra3i", ultra3, ultra_events, ultra3_events),
	SPARC("ultra3+", ultra3, ultra_events, ultra3_events),
	SPARC("ultra4+", ultra3, ultra_events, ultra4_events),
	SPARC("niagara", niagara, niagara_events),
	SPARC("niagara2", niagara2, niagara2_events),
};
