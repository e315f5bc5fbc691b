/* The uncore of Nehalem and Westmere (SDM volume 3B, section 20.3.1.2). It raises no interrupts. */
#include "vpmu/models/select.h"

enum { GENERAL = 8, WIDTH = 48 };
enum { MSR_GLOBAL_CONTROL = 0x391, MSR_FIXED_CONTROL = 0x395, MSR_SELECT = 0x3c0 };
enum { FIXED_CONTROL = GENERAL, ADDRESS_MATCH };
/* What libpfm4 and Linux call the fixed counter's event. */
enum { EVENT_CYCLES = 0xff };

#define GLOBAL (LOW_BITS(GENERAL) | BIT(VPMU_FIRST_FIXED))
#define SELECT_VALID (UINT32_MAX & ~(SELECT_USR | BIT(19) | SELECT_ANY_THREAD))

static const struct known_event events[] = {
	{ EVENT_CYCLES, VPMU_UNCORE_CYCLES },
	{ 0x0f0a, VPMU_LLC_MISSES, .name = "uncore-lines-in" },
	{ 0x0309, VPMU_LLC_MISSES, .name = "uncore-misses" },
	{ 0x0109, VPMU_LLC_LOAD_MISSES, .name = "uncore-read-misses" },
	{ 0x1f0b, VPMU_LLC_EVICTIONS },
	{ 0x072c, VPMU_DRAM_ACCESSES },
	{ 0 },
};

/* clang-format off */
static const struct register_row registers[] = {
	{ MSR_GLOBAL_CONTROL, 1,       KIND_GATE,    0,                GLOBAL | LOW_BITS(4) << 48 | BIT(63) },
	{ 0x392,              1,       KIND_STATUS },
	{ 0x393,              1,       KIND_CLEAR,   0,                GLOBAL | BIT(61) | BIT(63) },
	{ 0x394,              1,       KIND_COUNTER, VPMU_FIRST_FIXED, LOW_BITS(WIDTH) },
	{ MSR_FIXED_CONTROL,  1,       KIND_CONTROL, FIXED_CONTROL,    0x5 },
	{ 0x396,              1,       KIND_CONTROL, ADDRESS_MATCH,    UINT64_MAX },
	{ 0x3b0,              GENERAL, KIND_COUNTER, 0,                LOW_BITS(WIDTH) },
	{ MSR_SELECT,         GENERAL, KIND_CONTROL, 0,                SELECT_VALID },
	{ 0 },
};
/* clang-format on */

static void program(struct vpmu_pmu *pmu, unsigned index)
{
	uint64_t value = pmu->registers[index];

	if (index < GENERAL)
		program_select(pmu, index, (value & ~SELECT_INT) | SELECT_USR, 0);
	else if (index == FIXED_CONTROL)
		engine_program(pmu, VPMU_FIRST_FIXED,
		               &(struct setup){ .code = EVENT_CYCLES, .rings = value & 1 });
}

static void identify(const struct vpmu_model *model, struct vpmu_event *event)
{
	(void)model;
	event->cores = VPMU_ALL_CORES;
}

static bool claim(const struct vpmu_model *model, const struct vpmu_event *event, unsigned counter,
                  unsigned way, struct claim claims[CLAIMS])
{
	bool fixed = counter == VPMU_FIRST_FIXED;

	(void)model;
	claims[0] =
		fixed ? (struct claim){ MSR_FIXED_CONTROL, 1, 0 }
		      : (struct claim){ MSR_SELECT + counter, event->code | event->modifiers | SELECT_EN, 0 };
	claims[1] = (struct claim){ MSR_GLOBAL_CONTROL, BIT(counter), 0 };
	return !way && fixed == (event->code == EVENT_CYCLES);
}

const struct vpmu_model vpmu_uncore_model = {
	.info = { .name = "uncore" },
	.width = WIDTH,
	.general = GENERAL,
	.fixed = 1,
	.strict = true,
	.registers = { registers },
	.events = { events },
	.catalogue = "nhm_unc",
	.program = program,
	.claim = claim,
	.identify = identify,
};
