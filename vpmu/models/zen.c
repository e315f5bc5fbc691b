/* AMD's core counters with PerfCtrCore and PerfMonV2 (APM volume 2, section 13.2). */
#include "vpmu/models/models.h"

enum { COUNTERS = 6, LEGACY_COUNTERS = 4, WIDTH = 48 };

#define MSR_GLOBAL_STATUS 0xc0000300U
#define MSR_GLOBAL_CONTROL 0xc0000301U
#define MSR_GLOBAL_CLEAR 0xc0000302U
#define MSR_GLOBAL_SET 0xc0000303U
#define MSR_LEGACY 0xc0010000U /* four selects, then four counters */
#define MSR_CORE 0xc0010200U   /* select and counter in pairs */

#define SELECT_CODE_HIGH (UINT64_C(0xf) << 32)
#define SELECT_GUEST_ONLY BIT(40)
#define SELECT_HOST_ONLY BIT(41)
#define SELECT_VALID                                                                                         \
	((LOW_BITS(32) & ~(BIT(19) | BIT(21))) | SELECT_CODE_HIGH | SELECT_GUEST_ONLY | SELECT_HOST_ONLY)

#define CPUID_PERFCTR_CORE (1U << 23)
#define LEAF_PERFMON 0x80000022
#define ZEN3_SIGNATURE 0x00a00f11

static const struct known_event events[] = {
	{ 0x0076, VPMU_CYCLES },        { 0x00c0, VPMU_INSTRUCTIONS }, { 0x00c2, VPMU_BRANCHES },
	{ 0x00c3, VPMU_BRANCH_MISSES }, { 0x0040, VPMU_L1D_ACCESSES }, { 0xc860, VPMU_L1D_MISSES },
	{ 0xff60, VPMU_L2_REFERENCES }, { 0x0964, VPMU_L2_MISSES },    { 0x5e44, VPMU_LLC_REFERENCES },
	{ 0x5c44, VPMU_LLC_MISSES },    { 0, VPMU_UNKNOWN },
};

/* Codes from 0xe0 up in the low byte were the northbridge's, which other guests share, or Merge. */
static bool is_core_event(uint64_t code)
{
	return (code & 0xff) < 0xe0;
}

static void program(struct vpmu_pmu *pmu, unsigned slot, uint64_t select)
{
	uint64_t code = select & (SELECT_CODE | SELECT_CODE_HIGH);
	struct vpmu_event event = select_to_event(select, code, events);

	/* The guest has no SVM, and without it a counter with GuestOnly alone counts nothing. */
	if ((select & (SELECT_GUEST_ONLY | SELECT_HOST_ONLY)) == SELECT_GUEST_ONLY || !code)
		event.rings = 0;
	if (is_core_event(code))
		event.family = VPMU_FAMILY_ZEN;
	engine_program(pmu, slot, &event, select & SELECT_INT);
}

/* Returns the MSR's offset from MSR_CORE, which for a legacy MSR is that of its alias. */
static uint32_t msr_to_offset(uint32_t msr)
{
	uint32_t legacy = msr - MSR_LEGACY;

	if (legacy < 2 * LEGACY_COUNTERS)
		return 2 * (legacy % LEGACY_COUNTERS) + legacy / LEGACY_COUNTERS;
	return msr - MSR_CORE;
}

static bool zen_rdmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t *value)
{
	uint32_t offset = msr_to_offset(msr);

	if (offset < 2 * COUNTERS)
		*value = offset & 1 ? engine_read(pmu, offset / 2) : pmu->registers[offset / 2];
	else if (msr == MSR_GLOBAL_STATUS)
		*value = engine_overflowed(pmu);
	else if (msr == MSR_GLOBAL_CONTROL)
		*value = pmu->gate;
	else if (msr == MSR_GLOBAL_CLEAR || msr == MSR_GLOBAL_SET)
		*value = 0;
	else
		return false;
	return true;
}

/* AMD ignores reserved bits where Intel faults, and Linux relies on it. */
static bool zen_wrmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value)
{
	uint32_t offset = msr_to_offset(msr);

	if (offset < 2 * COUNTERS && (offset & 1)) {
		engine_write(pmu, offset / 2, value);
	} else if (offset < 2 * COUNTERS) {
		pmu->registers[offset / 2] = value & SELECT_VALID;
		program(pmu, offset / 2, value);
	} else if (msr == MSR_GLOBAL_CONTROL) {
		engine_set_gate(pmu, value & LOW_BITS(COUNTERS));
	} else if (msr == MSR_GLOBAL_CLEAR) {
		pmu->overflowed = engine_overflowed(pmu) & ~value;
	} else if (msr == MSR_GLOBAL_SET) {
		pmu->overflowed |= value & LOW_BITS(COUNTERS);
	} else {
		return msr == MSR_GLOBAL_STATUS;
	}
	return true;
}

static int zen_selector_to_slot(uint32_t selector)
{
	return selector < COUNTERS ? (int)selector : -1;
}

static void zen_cpuid(const struct vpmu_host *host, uint32_t leaf, uint32_t regs[4])
{
	/* On a Zen host raw codes pass through, so the guest must know which Zen's they are. */
	if (leaf == 1 || leaf == 0x80000001)
		regs[EAX] = host->family == VPMU_FAMILY_ZEN ? host->signature : ZEN3_SIGNATURE;
	if (leaf == 0x80000001)
		regs[ECX] |= CPUID_PERFCTR_CORE;
	if (leaf == LEAF_PERFMON) {
		regs[EAX] = 1;
		regs[EBX] = host->counters ? MIN(host->counters, COUNTERS) : COUNTERS;
	}
}

static const struct vpmu_msr_range msrs[] = {
	{ MSR_GLOBAL_STATUS, 4 },
	{ MSR_LEGACY, 2 * LEGACY_COUNTERS },
	{ MSR_CORE, 2 * COUNTERS },
	{ 0, 0 },
};

const struct vpmu_model vpmu_zen_model = {
	.info = { .name = "zen", .vendor = "AuthenticAMD", .msrs = msrs, .top_extended_leaf = LEAF_PERFMON },
	.width = WIDTH,
	.reset_gate = LOW_BITS(COUNTERS),
	.rdmsr = zen_rdmsr,
	.wrmsr = zen_wrmsr,
	.selector_to_slot = zen_selector_to_slot,
	.cpuid = zen_cpuid,
};
