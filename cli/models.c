#include "cli/models.h"

int refuse_model(const char *name, bool for_guest, struct vpmu_error *error)
{
	vpmu_fail(error, "--pmu %.80s: there is no such model; choose from auto%s", name,
	          for_guest ? ", none, kvm" : "");
	for (size_t i = 0; vpmu_model_at(i); i++) {
		const struct vpmu_model_info *info = vpmu_model_info(vpmu_model_at(i));

		if (info->vendor || !for_guest)
			vpmu_fail(error, "%s, %s", error->text, info->name);
	}
	return -1;
}
