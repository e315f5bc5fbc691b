#ifndef VPMU_SOURCES_PERF_H
#define VPMU_SOURCES_PERF_H

#include <stdint.h>

/* The period of a sampling event that nobody is waiting for: hours of any event. */
#define PERF_FAR_PERIOD (UINT64_C(1) << 46)

#endif
