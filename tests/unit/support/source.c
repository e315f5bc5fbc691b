#include "tests/unit/support/source.h"

#include "tests/unit/support/unit.h"

static struct fake_source *self(struct vpmu_source *source)
{
	return (struct fake_source *)source;
}

static int acquire(struct vpmu_source *source, const struct vpmu_event *event, int hint)
{
	(void)hint;
	assert_in_range(event->rings, 1, 3);
	self(source)->users++;
	return event->rings;
}

static void release(struct vpmu_source *source, int handle)
{
	(void)handle;
	assert_true(self(source)->users-- > 0);
}

static uint64_t read_count(struct vpmu_source *source, int handle)
{
	return self(source)->counts[handle];
}

static void watch(struct vpmu_source *source, int handle, uint64_t target)
{
	self(source)->alarms[handle] = MIN(self(source)->alarms[handle], target);
}

static void forget_alarms(struct vpmu_source *source)
{
	for (int i = 0; i < 4; i++)
		self(source)->alarms[i] = UINT64_MAX;
}

struct fake_source fake_source(void)
{
	static const struct vpmu_source_ops ops = { .acquire = acquire,
		                                    .release = release,
		                                    .read = read_count,
		                                    .watch = watch,
		                                    .poll = forget_alarms };
	struct fake_source fake = { .source.ops = &ops };

	forget_alarms(&fake.source);
	return fake;
}

bool fake_run(struct fake_source *fake, unsigned ring, uint64_t steps)
{
	fake->counts[ring] += steps;
	fake->counts[VPMU_USER | VPMU_KERNEL] += steps;
	return fake->counts[ring] >= fake->alarms[ring] || fake->counts[3] >= fake->alarms[3];
}

struct vpmu_pmu *fake_pmu(const struct vpmu_model *model, struct fake_source *fake)
{
	struct vpmu_error error;

	assert_non_null(model);
	return vpmu_pmu_create(model, &fake->source, &fake->source, &error);
}

uint64_t must_read(struct vpmu_pmu *pmu, uint32_t msr)
{
	uint64_t value = 0;

	assert_true(vpmu_pmu_rdmsr(pmu, msr, &value));
	return value;
}
