/* Intel architectural performance monitoring, version 2 (SDM volume 3B, chapter 20). */
#include "vpmu/models/models.h"

enum { GENERAL = 4, FIXED = 3, WIDTH = 48 };

enum {
	MSR_PMC = 0xc1,
	MSR_SELECT = 0x186,
	MSR_FIXED_COUNTER = 0x309,
	MSR_PERF_CAPABILITIES = 0x345,
	MSR_FIXED_CONTROL = 0x38d,
	MSR_GLOBAL_STATUS = 0x38e,
	MSR_GLOBAL_CONTROL = 0x38f,
	MSR_GLOBAL_CLEAR = 0x390,
	MSR_FULL_WIDTH_PMC = 0x4c1,
};

/* Slots and registers: the general counters and their selects come first. */
enum { FIRST_FIXED = GENERAL, REGISTER_FIXED_CONTROL = GENERAL };

#define SELECT_RESERVED (~UINT64_C(0xffffffff) | BIT(21)) /* AnyThread came with version 3 */
#define FIXED_CONTROL_VALID UINT64_C(0xbbb)
#define GLOBAL_VALID (LOW_BITS(GENERAL) | LOW_BITS(FIXED) << 32)
#define GLOBAL_CLEAR_VALID (GLOBAL_VALID | BIT(62) | BIT(63))
#define CAPABILITY_FULL_WIDTH BIT(13)
#define CPUID_PDCM (1U << 15)
#define RDPMC_FIXED (1U << 30)

/* Family 6, model 0x50: no such chip exists, so Linux assumes the architectural events and no more. */
#define SIGNATURE 0x00050600

/* In the order of the bits of CPUID.0AH:EBX. */
static const struct known_event events[] = {
	{ 0x003c, VPMU_CYCLES },         { 0x00c0, VPMU_INSTRUCTIONS }, { 0x013c, VPMU_REF_CYCLES },
	{ 0x4f2e, VPMU_LLC_REFERENCES }, { 0x412e, VPMU_LLC_MISSES },   { 0x00c4, VPMU_BRANCHES },
	{ 0x00c5, VPMU_BRANCH_MISSES },  { 0, VPMU_UNKNOWN },
};

static const uint64_t fixed_codes[FIXED] = { 0x00c0, 0x003c, 0x013c };

static uint64_t slots_to_global(uint64_t slots)
{
	return (slots & LOW_BITS(GENERAL)) | slots >> FIRST_FIXED << 32;
}

static uint64_t global_to_slots(uint64_t global)
{
	return (global & LOW_BITS(GENERAL)) | (global >> 32 & LOW_BITS(FIXED)) << FIRST_FIXED;
}

static void program(struct vpmu_pmu *pmu, unsigned slot, uint64_t select)
{
	struct vpmu_event event = select_to_event(select, select & SELECT_CODE, events);

	engine_program(pmu, slot, &event, select & SELECT_INT);
}

static void program_fixed(struct vpmu_pmu *pmu, uint64_t control)
{
	for (unsigned i = 0; i < FIXED; i++, control >>= 4)
		program(pmu, FIRST_FIXED + i,
		        fixed_codes[i] | SELECT_EN | (control & 1 ? SELECT_OS : 0) |
		                (control & 2 ? SELECT_USR : 0) | (control & 8 ? SELECT_INT : 0));
}

static int msr_to_slot(uint32_t msr)
{
	if (msr - MSR_PMC < GENERAL)
		return (int)(msr - MSR_PMC);
	if (msr - MSR_FULL_WIDTH_PMC < GENERAL)
		return (int)(msr - MSR_FULL_WIDTH_PMC);
	if (msr - MSR_FIXED_COUNTER < FIXED)
		return (int)(FIRST_FIXED + msr - MSR_FIXED_COUNTER);
	return -1;
}

static bool arch_rdmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t *value)
{
	int slot = msr_to_slot(msr);

	if (slot >= 0)
		*value = engine_read(pmu, (unsigned)slot);
	else if (msr - MSR_SELECT < GENERAL)
		*value = pmu->registers[msr - MSR_SELECT];
	else if (msr == MSR_FIXED_CONTROL)
		*value = pmu->registers[REGISTER_FIXED_CONTROL];
	else if (msr == MSR_GLOBAL_STATUS)
		*value = slots_to_global(engine_overflowed(pmu));
	else if (msr == MSR_GLOBAL_CONTROL)
		*value = slots_to_global(pmu->gate);
	else if (msr == MSR_GLOBAL_CLEAR)
		*value = 0;
	else if (msr == MSR_PERF_CAPABILITIES)
		*value = CAPABILITY_FULL_WIDTH;
	else
		return false;
	return true;
}

static bool arch_wrmsr(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value)
{
	int slot = msr_to_slot(msr);

	if (msr - MSR_PMC < GENERAL) {
		engine_write(pmu, (unsigned)slot, (uint64_t)(int64_t)(int32_t)value);
	} else if (slot >= 0 && !(value >> WIDTH)) {
		engine_write(pmu, (unsigned)slot, value);
	} else if (msr - MSR_SELECT < GENERAL && !(value & SELECT_RESERVED)) {
		pmu->registers[msr - MSR_SELECT] = value;
		program(pmu, msr - MSR_SELECT, value);
	} else if (msr == MSR_FIXED_CONTROL && !(value & ~FIXED_CONTROL_VALID)) {
		pmu->registers[REGISTER_FIXED_CONTROL] = value;
		program_fixed(pmu, value);
	} else if (msr == MSR_GLOBAL_CONTROL && !(value & ~GLOBAL_VALID)) {
		engine_set_gate(pmu, global_to_slots(value));
	} else if (msr == MSR_GLOBAL_CLEAR && !(value & ~GLOBAL_CLEAR_VALID)) {
		pmu->overflowed = engine_overflowed(pmu) & ~global_to_slots(value);
	} else {
		return false;
	}
	return true;
}

static int arch_selector_to_slot(uint32_t selector)
{
	if (selector < GENERAL)
		return (int)selector;
	return selector - RDPMC_FIXED < FIXED ? (int)(FIRST_FIXED + selector - RDPMC_FIXED) : -1;
}

static void arch_cpuid(const struct vpmu_host *host, uint32_t leaf, uint32_t regs[4])
{
	if (leaf == 1) {
		regs[EAX] = SIGNATURE;
		regs[ECX] |= CPUID_PDCM;
	} else if (leaf == 0xa) {
		/* Linux needs two general counters, and 6.12 takes no fixed counters to mean 64 of them. */
		unsigned fixed = MAX(1, MIN(host->fixed_counters, FIXED));
		unsigned spare = host->counters + host->fixed_counters - fixed;
		unsigned general = host->counters ? MAX(2, MIN(spare, GENERAL)) : GENERAL;

		regs[EAX] = 2 | general << 8 | WIDTH << 16 | (COUNT_OF(events) - 1) << 24;
		regs[EBX] = regs[ECX] = 0;
		for (unsigned i = 0; events[i].code; i++)
			regs[EBX] |= (uint32_t)!host->codes[events[i].meaning] << i;
		regs[EDX] = fixed | WIDTH << 5;
	}
}

static const struct vpmu_msr_range msrs[] = {
	{ MSR_PMC, 8 },
	{ MSR_SELECT, 8 },
	{ MSR_FIXED_COUNTER, 4 },
	{ MSR_PERF_CAPABILITIES, 1 },
	{ MSR_FIXED_CONTROL, 4 },
	{ MSR_FULL_WIDTH_PMC, 8 },
	{ 0, 0 },
};

const struct vpmu_model vpmu_arch_model = {
	.info = { .name = "arch",
	          .vendor = "GenuineIntel",
	          .msrs = msrs,
	          .top_leaf = 0xa,
	          .masks_lvtpc = true },
	.width = WIDTH,
	.reset_gate = LOW_BITS(GENERAL),
	.rdmsr = arch_rdmsr,
	.wrmsr = arch_wrmsr,
	.selector_to_slot = arch_selector_to_slot,
	.cpuid = arch_cpuid,
};
