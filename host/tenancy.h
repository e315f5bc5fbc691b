/* Who holds lines in which of a host's caches. Live accounting and replay both estimate through this. */
#ifndef HOST_TENANCY_H
#define HOST_TENANCY_H

#include "host/caches.h"

#include <vpmu/occupancy.h>

/* The home of an occupant that runs nowhere. */
enum { NO_CACHE = MAX_CACHES };

/* A VCPU, or the rest of one cache's users. It starts out zeroed, and must not move while it holds lines. */
struct occupant {
	/* The caller's, for each interval. Its counts go to its home, and its lines elsewhere decay. */
	size_t home;
	size_t former; /* the home that it moved from in the interval, which gets that share of its counts */
	double former_share;
	double references, misses; /* references are negative if unknown */
	bool references_guessed;   /* so they say nothing about the curve */
	const double *measured;    /* the bytes that hardware sees in each cache, or NULL */

	double bytes, lost_bytes; /* held, and lost to the others in the interval */
	struct vpmu_curve curve;
	uint64_t caches; /* a bit for each of which it is a tenant */
};

/* Zero it, and then fill in the policy, the count and each domain's lines. */
struct tenancy {
	enum vpmu_policy policy;
	size_t count;
	struct domain {
		double lines;
		size_t count, room;
		struct vpmu_tenant *tenants;
		struct occupant **occupants;
	} domains[MAX_CACHES];
};

void tenancy_free(struct tenancy *tenancy);
/* Makes the occupant a tenant of its home, and of wherever it was measured. False if memory ran out. */
bool tenancy_enter(struct tenancy *tenancy, struct occupant *occupant);
/* Gives an occupant that has entered some lines in its home. */
void tenancy_grant(struct tenancy *tenancy, struct occupant *occupant, double lines);
/* Takes the occupant out of one cache, and returns the lines that it held there. */
double tenancy_leave(struct tenancy *tenancy, struct occupant *occupant, size_t cache);
/* Advances every cache over one interval. A tenant leaves any but its home once it holds nothing there. */
void tenancy_advance(struct tenancy *tenancy);

/* Bytes as reports give them. These never add up to more than the exact ones, rounding errors aside. */
int64_t whole_bytes(double bytes);

#endif
