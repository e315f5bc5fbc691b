/* Saved state: the input as it is, and then a real state with words changed and the checksum made good. */
#include "tests/fuzz/support/fuzz.h"

#include <zlib.h>

enum { CHECKSUM_AT = 12, CHECKED_FROM = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	const struct vpmu_model *model = take_model(&input);
	struct fake_source fake = fake_source();
	struct vpmu_pmu *pmu = fake_pmu(model, &fake);
	uint8_t state[VPMU_STATE_MAX];
	struct vpmu_error error;
	size_t state_size = vpmu_pmu_save(pmu, state);

	vpmu_pmu_restore(pmu, data, size, &error);
	for (uint64_t changes = take(&input, 1) % 32; changes; changes--) {
		uint64_t word = take(&input, 1) % (state_size / 8), value = take_number(&input);

		memcpy(state + 8 * word, &value, sizeof value);
	}
	uint32_t checksum = (uint32_t)crc32(0, state + CHECKED_FROM, (unsigned)state_size - CHECKED_FROM);

	memcpy(state + CHECKSUM_AT, &checksum, sizeof checksum);
	if (vpmu_pmu_restore(pmu, state, state_size, &error) == 0)
		play_guest(&input, model, pmu, &fake);
	vpmu_pmu_destroy(pmu);
	assert(!fake.users);
	return 0;
}
