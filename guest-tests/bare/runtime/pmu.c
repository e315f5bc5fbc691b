#include "guest-tests/bare/runtime/pmu.h"

#define CR4_PCE BIT(8)

struct pmu pmu;

void pmu_allow_user_rdpmc(bool allowed)
{
	uint64_t cr4;

	__asm__ volatile("mov %%cr4, %0" : "=r"(cr4));
	__asm__ volatile("mov %0, %%cr4" : : "r"(allowed ? cr4 | CR4_PCE : cr4 & ~CR4_PCE));
}

static void find_intel(void)
{
	pmu = (struct pmu){ .intel = true,
		            .counters = 2,
		            .width = 40,
		            .stride = 1,
		            .written_bits = 32,
		            .first_select = 0x186,
		            .first_counter = 0xc1,
		            .cycles = 0x79 };
	if (!(cpuid(0xa).eax & 0xff))
		return;
	pmu.masks_lvtpc = true;
	pmu.counters = cpuid(0xa).eax >> 8 & 0xff;
	pmu.width = 48;
	pmu.status = 0x38e;
	pmu.control = 0x38f;
	pmu.clear = 0x390;
	pmu.cycles = 0x3c;
	if (rdmsr(0x345) & BIT(13)) {
		pmu.first_counter = 0x4c1;
		pmu.written_bits = 48;
	}
}

static void find_amd(void)
{
	pmu = (struct pmu){ .counters = 4,
		            .width = 48,
		            .stride = 1,
		            .written_bits = 48,
		            .first_select = 0xc0010000,
		            .first_counter = 0xc0010004,
		            .cycles = 0x76 };
	if (!(cpuid(0x80000001).ecx & BIT(23)))
		return;
	pmu.counters = cpuid(0x80000022).ebx & 0xf;
	pmu.stride = 2;
	pmu.first_select = 0xc0010200;
	pmu.first_counter = 0xc0010201;
	pmu.status = 0xc0000300;
	pmu.control = 0xc0000301;
	pmu.clear = 0xc0000302;
}

void pmu_find(void)
{
	if (cpuid(0).ebx == 0x756e6547) /* "Genu" */
		find_intel();
	else
		find_amd();
	pmu_allow_user_rdpmc(true);
}

uint64_t known_loop(uint64_t rounds)
{
	__asm__ volatile("1: nop; nop; nop; nop; nop; nop; nop; nop; dec %0; jnz 1b" : "+r"(rounds) : : "cc");
	return rounds;
}
