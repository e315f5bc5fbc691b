/* A source whose events happen when the test says so: once for each step, in each ring that they count. */
#ifndef TESTS_SOURCE_H
#define TESTS_SOURCE_H

#include <vpmu/pmu.h>

struct fake_source {
	struct vpmu_source source;
	uint64_t counts[4]; /* by set of rings, which is also the handle */
	uint64_t alarms[4];
	int users;
};

struct fake_source fake_source(void);
/* Returns whether that passed an alarm. */
bool fake_run(struct fake_source *fake, unsigned ring, uint64_t steps);
struct vpmu_pmu *fake_pmu(const struct vpmu_model *model, struct fake_source *fake);
uint64_t must_read(struct vpmu_pmu *pmu, uint32_t msr);

#endif
