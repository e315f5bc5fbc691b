#include "guest-tests/bare/runtime/pmu.h"

#define CR4_PCE BIT(8)

struct pmu pmu;

void pmu_allow_user_rdpmc(bool allowed)
{
	uint64_t cr4;

	__asm__ volatile("mov %%cr4, %0" : "=r"(cr4));
	__asm__ volatile("mov %0, %%cr4" : : "r"(allowed ? cr4 | CR4_PCE : cr4 & ~CR4_PCE));
}

void pmu_find(void)
{
	if (cpuid(0).ebx == 0x756e6547) /* "Genu" */
		pmu = (struct pmu){
			true, cpuid(0xa).eax >> 8 & 0xff, 48, 1, 0x186, 0x4c1, 0x38e, 0x38f, 0x390, 0x3c
		};
	else
		pmu = (struct pmu){ false,      cpuid(0x80000022).ebx & 0xf,
			            48,         2,
			            0xc0010200, 0xc0010201,
			            0xc0000300, 0xc0000301,
			            0xc0000302, 0x76 };
	pmu_allow_user_rdpmc(true);
}

uint64_t known_loop(uint64_t rounds)
{
	__asm__ volatile("1: nop; nop; nop; nop; nop; nop; nop; nop; dec %0; jnz 1b" : "+r"(rounds) : : "cc");
	return rounds;
}
