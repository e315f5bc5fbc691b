/* The general counters of whichever model CPUID describes, other than a Pentium 4. */
#ifndef GUEST_TESTS_PMU_H
#define GUEST_TESTS_PMU_H

#include "guest-tests/bare/runtime/runtime.h"

#define SELECT_USR BIT(16)
#define SELECT_OS BIT(17)
#define SELECT_INT BIT(20)
#define SELECT_ANY_THREAD BIT(21)
#define SELECT_EN BIT(22)
#define LVT_NMI 0x400
#define LVT_MASKED 0x10000
#define EVENT_INSTRUCTIONS 0xc0
#define EVENT_BRANCH_MISSES (pmu.intel ? 0xc5 : 0xc3)
#define EVENT_BRANCHES (pmu.intel ? 0xc4 : 0xc2)

struct pmu {
	bool intel, masks_lvtpc;
	unsigned counters, width, stride;
	unsigned written_bits; /* a write to a counter extends the sign of these */
	uint32_t first_select, first_counter;
	uint32_t status, control, clear; /* 0 without global registers */
	uint64_t cycles;
};

extern struct pmu pmu;

/* Fills in `pmu`, and lets ring 3 use RDPMC. */
void pmu_find(void);
void pmu_allow_user_rdpmc(bool allowed);
/* Ten instructions a round, of which one is a branch. */
uint64_t known_loop(uint64_t rounds);

static inline uint32_t select_msr(unsigned i)
{
	return pmu.first_select + i * pmu.stride;
}

static inline uint32_t counter_msr(unsigned i)
{
	return pmu.first_counter + i * pmu.stride;
}

/* Writes a select. On a P6, the first one's enable bit serves both. */
static inline void pmu_select(unsigned i, uint64_t value)
{
	if (i && pmu.intel && !pmu.control)
		wrmsr(select_msr(0), value & SELECT_EN);
	wrmsr(select_msr(i), value);
}

/* Sets a counter to overflow after so many events. */
static inline void set_period(unsigned i, uint64_t events)
{
	wrmsr(counter_msr(i), -events & LOW_BITS(pmu.width));
}

#endif
