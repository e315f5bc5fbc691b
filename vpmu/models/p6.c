/* The Pentium Pro, II and III (SDM volume 3B, section 20.6.8). The first select's enable bit gates both
 * counters. */
#include "vpmu/models/select.h"

enum { COUNTERS = 2, MSR_SELECT = 0x186 };

#define SELECT_VALID (UINT32_MAX & ~SELECT_ANY_THREAD)

static const struct known_event events[] = {
	{ 0x0079, VPMU_CYCLES, .name = "CPU_CLK_UNHALTED" },
	{ 0x00c0, VPMU_INSTRUCTIONS, .name = "INST_RETIRED" },
	{ 0x00c2, VPMU_UOPS, .name = "UOPS_RETIRED" },
	{ 0x00c4, VPMU_BRANCHES, .name = "BR_INST_RETIRED" },
	{ 0x00c5, VPMU_BRANCH_MISSES, .name = "BR_MISS_PRED_RETIRED" },
	{ 0x0043, VPMU_L1D_ACCESSES, .name = "DATA_MEM_REFS" },
	{ 0x0045, VPMU_L1D_MISSES, .name = "DCU_LINES_IN" },
	{ 0x0080, VPMU_L1I_ACCESSES, .name = "IFU_IFETCH" },
	{ 0x0081, VPMU_L1I_MISSES, .name = "IFU_IFETCH_MISS" },
	{ 0x0f28, VPMU_L1I_MISSES, .name = "L2_IFETCH" },
	{ 0x0f2e, VPMU_LLC_REFERENCES, .name = "L2_RQSTS" },
	{ 0x012e, VPMU_LLC_MISSES },
	{ 0x0024, VPMU_LLC_MISSES, .name = "L2_LINES_IN" },
	{ 0x0085, VPMU_ITLB_MISSES, .name = "ITLB_MISS" },
	{ 0x00c1, .name = "FLOPS" },
	{ 0x0010, .name = "FP_COMP_OPS_EXE" },
	{ 0x0011, .name = "FP_ASSIST" },
	{ 0x0012, .name = "MUL" },
	{ 0x0013, .name = "DIV" },
	{ 0x0014, .name = "CYCLES_DIV_BUSY" },
	{ 0 },
};

static const struct constraint constraints[] = {
	{ 0xc1, 0xff, 0x1 }, { 0x10, 0xfb, 0x1 }, { 0x11, 0xff, 0x2 }, { 0x12, 0xfe, 0x2 }, { 0 },
};

/* Linux sets the second select's enable bit, which does nothing. */
static const struct register_row registers[] = {
	{ 0xc1, COUNTERS, KIND_COUNTER_32, 0, UINT64_MAX },
	{ MSR_SELECT, COUNTERS, KIND_CONTROL, 0, SELECT_VALID },
	{ 0 },
};

static void program(struct vpmu_pmu *pmu, unsigned index)
{
	program_select(pmu, index, pmu->registers[index] | SELECT_EN, 0);
	engine_set_gate(pmu, pmu->registers[0] & SELECT_EN ? LOW_BITS(COUNTERS) : 0);
}

static bool claim(const struct vpmu_model *model, const struct vpmu_event *event, unsigned counter,
                  unsigned way, struct claim claims[CLAIMS])
{
	(void)model;
	claims[0] = (struct claim){ MSR_SELECT + counter, event_to_select(event) & ~SELECT_EN, 0 };
	claims[1] = (struct claim){ MSR_SELECT, SELECT_EN, 0 };
	return !way;
}

const struct vpmu_model vpmu_p6_model = {
	.info = { .name = "p6", .vendor = "GenuineIntel" },
	.signature = 0x000006b1,
	.width = 40,
	.general = COUNTERS,
	.strict = true,
	.registers = { registers },
	.events = { events },
	.constraints = constraints,
	.program = program,
	.claim = claim,
};
