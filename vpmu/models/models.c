/* The list of models, and what they have in common. */
#include "vpmu/models/models.h"

#include <strings.h>

static const struct vpmu_model *const models[] = { &vpmu_arch_model, &vpmu_zen_model };

const struct vpmu_model *vpmu_model_at(size_t index)
{
	return index < COUNT_OF(models) ? models[index] : NULL;
}

const struct vpmu_model *vpmu_model_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(models); i++)
		if (strcasecmp(models[i]->info.name, name) == 0)
			return models[i];
	return NULL;
}

const struct vpmu_model *vpmu_model_for(const struct vpmu_host *host)
{
	return host->family == VPMU_FAMILY_ZEN ? &vpmu_zen_model : &vpmu_arch_model;
}

const struct vpmu_model_info *vpmu_model_info(const struct vpmu_model *model)
{
	return &model->info;
}

void vpmu_model_cpuid(const struct vpmu_model *model, const struct vpmu_host *host, uint32_t leaf,
                      uint32_t regs[4])
{
	model->cpuid(host, leaf, regs);
}

struct vpmu_event select_to_event(uint64_t select, uint64_t code, const struct known_event *known)
{
	while (known->code && known->code != code)
		known++;
	return (struct vpmu_event){
		.code = code,
		.modifiers = (uint32_t)(select & (SELECT_EDGE | SELECT_INV | SELECT_CMASK)),
		.meaning = (uint16_t)known->meaning,
		.rings = select & SELECT_EN ? (select & SELECT_USR ? VPMU_USER : 0) |
		                                      (select & SELECT_OS ? VPMU_KERNEL : 0)
		                            : 0,
	};
}
