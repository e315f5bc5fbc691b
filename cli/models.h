/* The --pmu option, which `run` and `events` share. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include <vpmu/pmu.h>

/* Fails with the names that the option takes: for a guest, or to list events. */
int refuse_model(const char *name, bool for_guest, struct vpmu_error *error);

#endif
