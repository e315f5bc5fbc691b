/* The instructions that a register access takes in libvpmu alone, over the host's real counters. */
#include "base/macros.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <vpmu/pmu.h>

enum { ROUNDS = 1000, SELECT = 0x186, COUNTER = 0x4c1, STATUS = 0x38e, CONTROL = 0x38f, RDPMC = 0 };

/* Each writes its two values in turn, or reads if it has none. One counter of branches is running. */
static const struct access {
	const char *name;
	uint32_t msr;
	uint64_t values[2];
} accesses[] = {
	{ "read a select", SELECT },
	{ "read a running counter", COUNTER },
	{ "RDPMC", RDPMC },
	{ "read the status", STATUS },
	{ "write a stopped counter", COUNTER + 1, { 1, 2 } },
	{ "write a running counter", COUNTER, { 1, 2 } },
	{ "stop or start by global control", CONTROL, { 0, 1 } },
	{ "stop or start by its select", SELECT, { 0x0300c4, 0x4300c4 } },
};

static void ignore(void *context, enum vpmu_doubt doubt, const struct vpmu_event *event)
{
	(void)context, (void)doubt, (void)event;
}

static uint64_t count_of(int meter)
{
	uint64_t reading[3];

	return read(meter, reading, sizeof reading) == sizeof reading ? reading[0] : 0;
}

/* With no PMU, it measures the loop alone. */
__attribute__((noinline)) static uint64_t measure(struct vpmu_pmu *pmu, const struct access *access,
                                                  int meter)
{
	uint64_t before = count_of(meter), value;

	for (int i = 0; i < ROUNDS; i++) {
		__asm__ volatile("" : "+r"(pmu));
		if (!pmu)
			continue;
		if (access->values[1])
			vpmu_pmu_wrmsr(pmu, access->msr, access->values[i % 2]);
		else if (access->msr == RDPMC)
			vpmu_pmu_rdpmc(pmu, 0, VPMU_KERNEL, &value);
		else
			vpmu_pmu_rdmsr(pmu, access->msr, &value);
	}
	return (count_of(meter) - before) / ROUNDS;
}

int main(void)
{
	struct vpmu_error error;
	struct vpmu_host host;
	struct vpmu_source *source = NULL;
	struct vpmu_pmu *pmu = NULL;

	signal(SIGUSR1, SIG_IGN);
	if (vpmu_host_probe(&host, 1, &error) != VPMU_ACCESS_OK ||
	    !(source = vpmu_perf_source(&host, SIGUSR1, (struct vpmu_listener){ .doubt = ignore }, &error)) ||
	    !(pmu = vpmu_pmu_create(vpmu_model_find("skylake"), source, NULL, &error)))
		return fprintf(stderr, "%s\n", error.text) != 0;
	int meter = vpmu_host_open(&host,
	                           &(struct vpmu_event){ .meaning = VPMU_INSTRUCTIONS, .rings = VPMU_USER },
	                           VPMU_OPEN_PINNED, 0, -1);

	vpmu_pmu_wrmsr(pmu, SELECT, 0x4300c4);
	puts("Instructions for each access, the call included (goal 100):");
	for (size_t i = 0; i < COUNT_OF(accesses); i++)
		printf("  %-32s %lu\n", accesses[i].name,
		       measure(pmu, &accesses[i], meter) - measure(NULL, &accesses[i], meter));
	vpmu_pmu_destroy(pmu);
	vpmu_source_destroy(source);
	return 0;
}
