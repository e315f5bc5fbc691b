/* The PMU registers of every model. */
#include "tests/fuzz/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	const struct vpmu_model *model = take_model(&input);
	struct fake_source fake = fake_source();
	struct vpmu_pmu *pmu = fake_pmu(model, &fake);

	play_guest(&input, model, pmu, &fake);
	vpmu_pmu_destroy(pmu);
	assert(!fake.users);
	return 0;
}
