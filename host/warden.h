/* Throttles the best-effort VCPUs that threaten a cache floor. Its thread runs only while there is a floor.
 */
#ifndef HOST_WARDEN_H
#define HOST_WARDEN_H

#include "host/standing.h"

struct warden;
struct ward;

struct warden *warden_create(void);
void warden_destroy(struct warden *warden);
/* While excused, it throttles nobody. */
void warden_excuse(struct warden *warden, bool excused);

/* Borrows the VCPU's meters. Returns NULL with errno on failure. */
struct ward *warden_add(struct warden *warden, pid_t thread, const int meters[METER_KINDS],
                        uint64_t floor_bytes, bool is_best_effort);
void ward_remove(struct ward *ward);
/* Tells it what the ledger knows. */
void ward_update(struct ward *ward, const struct standing *standing);
uint64_t ward_throttled_ns(struct ward *ward);

#endif
