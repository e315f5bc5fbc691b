/*
 * A source backs one VCPU's counters with counts from the host. Its counts only grow, and stand still
 * while the guest is not running. Every call comes from the VCPU's thread.
 */
#ifndef VPMU_SOURCE_H
#define VPMU_SOURCE_H

#include <vpmu/event.h>

struct vpmu_source;

/* All are required. */
struct vpmu_source_ops {
	/* Returns a handle that counts the event until it is released, or -1 if nothing can. */
	int (*acquire)(struct vpmu_source *source, const struct vpmu_event *event);
	void (*release)(struct vpmu_source *source, int handle);
	uint64_t (*read)(struct vpmu_source *source, int handle);
	/* Asks for a wake-up when the count reaches the target. An earlier one does no harm. */
	void (*watch)(struct vpmu_source *source, int handle, uint64_t target);
	/* Follows each wake-up. The engine then repeats every watch that it still needs. */
	void (*poll)(struct vpmu_source *source);
	void (*destroy)(struct vpmu_source *source);
};

struct vpmu_source {
	const struct vpmu_source_ops *ops;
};

/* Why a count that the guest sees is not to be trusted. */
enum vpmu_doubt {
	VPMU_DOUBT_UNBACKED, /* the host has no such event, so the counter stands still */
	VPMU_DOUBT_LOST,     /* the host had no counter free for some of the time, so the count is low */
};

/* Called on the VCPU's thread, perhaps many times for one event. */
struct vpmu_listener {
	void (*doubt)(void *context, enum vpmu_doubt doubt, const struct vpmu_event *event);
	void *context;
};

#endif
