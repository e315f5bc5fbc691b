/* The guests on the host, as the scheduler's parts share them. */
#ifndef HOST_RESIDENT_H
#define HOST_RESIDENT_H

#include "host/protocol.h"

#include <vpmu/background.h>
#include <vpmu/spread.h>

/* One VCPU. */
struct seat {
	struct resident *resident;
	uint32_t vcpu;
	pid_t thread;
	uint64_t id; /* in the ledger */
	int cpu;     /* where it is pinned, or its reservation or floor is booked; otherwise -1 */
	struct vpmu_reservation reservation;
	uint64_t floor_bytes;
	int64_t occupancy; /* -1 if unknown */
	int64_t references;
	bool is_partitioned; /* it is in resctrl's best-effort group */
	struct server *server;
	struct ward *ward;
	struct vpmu_background background;
	struct vpmu_migrant migrant;
};

struct resident {
	struct guest guest;
	struct seat *seats[MAX_GUEST_VCPUS]; /* NULL for none */
	uint64_t scan_due_ns, scan_gap_ns;   /* of the search for its device threads */
};

struct seating {
	struct cache caches[MAX_CACHES];
	size_t cache_count;
	size_t count;
	struct seat *seats[MAX_HOST_VCPUS];
};

#endif
