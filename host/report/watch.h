/* Looks at this user's running guests. */
#ifndef HOST_REPORT_WATCH_H
#define HOST_REPORT_WATCH_H

#include "host/report/formats.h"

struct watch;

/* NULL if memory ran out. */
struct watch *watch_create(struct vpmu_error *error);
void watch_destroy(struct watch *watch);
/* Gives the rows since the call before, if that one found guests too. With no accountant, returns
 * ACCOUNT_GONE. */
int watch_interval(struct watch *watch, row_handler *handle, void *context, struct vpmu_error *error);

/* Waits for as long as the span takes, and adds its rows: none, if no guest is running. */
int watch_span(enum span span, struct summary *summary, struct vpmu_error *error);

#endif
