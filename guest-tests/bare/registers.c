/* Registers, RDPMC and the guest's own faults: all that works on a host without counters. */
#include "guest-tests/bare/runtime/pmu.h"

static volatile uint64_t traps, last_error;

static uint64_t pattern(unsigned i)
{
	return (UINT64_C(0x123456789a00) + i) & LOW_BITS(pmu.written_bits - 1);
}

static void read_back(void)
{
	for (unsigned i = 0; i < pmu.counters; i++) {
		wrmsr(select_msr(i), EVENT_INSTRUCTIONS + i);
		wrmsr(counter_msr(i), pattern(i));
	}
	for (unsigned i = 0; i < pmu.counters; i++) {
		check(rdmsr(select_msr(i)) == EVENT_INSTRUCTIONS + i, "a select keeps its value");
		check(rdmsr(counter_msr(i)) == pattern(i), "a counter keeps its value");
		check(rdpmc(i) == pattern(i), "RDPMC in ring 0");
		check(in_user_mode(rdpmc, i) == pattern(i), "RDPMC in ring 3");
	}
	check(READ_PAIR(".byte 0x66, 0x48; rdpmc", 0) == pattern(0), "RDPMC with prefixes");
	check(!take_faults(), "none of those faults");
}

static void wide_writes(void)
{
	static const uint64_t values[] = { BIT(31) - 1, BIT(31), BIT(32) - 1, BIT(32), BIT(48) - 1 };
	unsigned spare = 64 - pmu.written_bits;

	for (unsigned i = 0; i < COUNT_OF(values); i++) {
		wrmsr(counter_msr(1), values[i]);
		check(rdpmc(1) == ((uint64_t)((int64_t)(values[i] << spare) >> spare) & LOW_BITS(pmu.width)),
		      "writing %lx", values[i]);
	}
	wrmsr(counter_msr(1), BIT(48));
	check(take_faults() == (pmu.intel && pmu.written_bits == 48),
	      "only a full-width write faults for being too wide");
}

static void refuse(void)
{
	rdpmc(64);
	check(take_faults() == 1, "RDPMC of no counter faults");
	pmu_allow_user_rdpmc(false);
	check(in_user_mode(rdpmc, 0) == 0 && take_faults() == 1, "RDPMC in ring 3 faults without CR4.PCE");
	check(in_user_mode(known_loop, 1) == 0 && rdpmc(0) == pattern(0), "and ring 0 still has it");
	wrmsr(select_msr(0), BIT(63));
	check(take_faults() == pmu.intel, "a reserved bit faults on Intel alone");
}

static void on_segment_fault(struct frame *frame)
{
	last_error = frame->error;
	frame->rip += 2;
}

static void on_trap(struct frame *frame)
{
	if (++traps == 3)
		frame->rflags &= ~BIT(8);
}

static void on_breakpoint(struct frame *frame)
{
	traps++;
	frame->rflags |= BIT(16);
}

static void keep_own_faults(void)
{
	set_handler(VECTOR_GP, on_segment_fault);
	__asm__ volatile("mov %%eax, %%fs" : : "a"(0x1230));
	set_handler(VECTOR_GP, 0);
	check(last_error == 0x1230, "another #GP arrives with its error code");
	set_handler(VECTOR_DEBUG, on_trap);
	uint64_t value = READ_PAIR("pushf; orq $0x100, (%%rsp); popf; nop; rdpmc; nop; nop", 0);

	check(traps == 3 && value == pattern(0), "single steps go through RDPMC: %lu", traps);
	traps = 0;
	set_handler(VECTOR_DEBUG, on_breakpoint);
	__asm__ volatile("mov %0, %%dr0; mov %1, %%dr7" : : "r"(known_loop), "r"(UINT64_C(0x402)));
	known_loop(1);
	check(traps == 1, "a hardware breakpoint fires");
}

void guest_main(void)
{
	pmu_find();
	check_range("counters", pmu.counters, 2, 18);
	read_back();
	wide_writes();
	refuse();
	keep_own_faults();
}
