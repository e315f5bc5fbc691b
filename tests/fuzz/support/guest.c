#include "tests/fuzz/support/fuzz.h"

const struct vpmu_model *take_model(struct input *input)
{
	size_t count = 1, choice = take(input, 1);

	while (vpmu_model_at(count))
		count++;
	const struct vpmu_model *model = vpmu_model_at(choice / 2 % count),
				*uncore = vpmu_model_info(model)->uncore;

	return choice % 2 && uncore ? uncore : model;
}

/* One of the model's, or past those any at all. */
static uint32_t take_msr(struct input *input, const struct vpmu_model *model)
{
	uint32_t msr = vpmu_model_msr(model, take(input, 1) % 128);

	return msr ? msr : (uint32_t)take_number(input);
}

static void assert_state(struct vpmu_pmu *pmu, const uint8_t *expected)
{
	uint8_t state[VPMU_STATE_MAX];
	size_t size = vpmu_pmu_save(pmu, state);

	assert(memcmp(state, expected, size) == 0);
}

static void write_and_check(struct vpmu_pmu *pmu, uint32_t msr, uint64_t value)
{
	uint8_t before[VPMU_STATE_MAX];

	vpmu_pmu_save(pmu, before);
	if (vpmu_pmu_wrmsr(pmu, msr, value))
		assert(vpmu_pmu_has_msr(pmu, msr));
	else
		assert_state(pmu, before);
}

static void migrate(struct vpmu_pmu *pmu)
{
	uint8_t state[VPMU_STATE_MAX];
	struct vpmu_error error;
	int failed = vpmu_pmu_restore(pmu, state, vpmu_pmu_save(pmu, state), &error);

	assert(!failed);
	assert_state(pmu, state);
}

static void run(struct vpmu_pmu *pmu, struct fake_source *fake, unsigned ring, uint64_t steps)
{
	vpmu_pmu_resume(pmu);
	bool woken = fake_run(fake, ring, steps);

	vpmu_pmu_pause(pmu, ring);
	if (woken)
		vpmu_pmu_poll(pmu);
}

void play_guest(struct input *input, const struct vpmu_model *model, struct vpmu_pmu *pmu,
                struct fake_source *fake)
{
	enum { WRITE, WRITE_UNCHECKED, READ, RDPMC, RUN, MIGRATE, RESET, ACTIONS };

	while (input->size) {
		unsigned choice = (unsigned)take(input, 1), ring = choice % 2 ? VPMU_USER : VPMU_KERNEL;
		unsigned action = choice / 2 % ACTIONS;
		uint32_t msr = action <= READ ? take_msr(input, model) : 0;
		uint64_t value = take_number(input);

		if (action == WRITE) {
			write_and_check(pmu, msr, value);
		} else if (action == WRITE_UNCHECKED) { /* saving would bring the counters up to date */
			vpmu_pmu_wrmsr(pmu, msr, value);
		} else if (action == READ) {
			bool done = vpmu_pmu_rdmsr(pmu, msr, &value);

			assert(done == vpmu_pmu_has_msr(pmu, msr));
		} else if (action == RDPMC) {
			bool done = vpmu_pmu_rdpmc(pmu, (uint32_t)value, ring, &value);

			assert(!done || value < BIT(48));
		} else if (action == RUN) {
			run(pmu, fake, ring, value & LOW_BITS(49));
		} else if (action == MIGRATE) {
			migrate(pmu);
		} else {
			vpmu_pmu_reset(pmu);
			assert(!fake->users);
		}
	}
}
