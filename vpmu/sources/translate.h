/* From what a guest wants to count to the host's own event. */
#ifndef VPMU_SOURCES_TRANSLATE_H
#define VPMU_SOURCES_TRANSLATE_H

#include <linux/perf_event.h>
#include <vpmu/host.h>

/* Fills in the type and the configuration. */
enum vpmu_backing translate(const struct vpmu_host *host, const struct vpmu_event *event,
                            struct perf_event_attr *attr);

#endif
