/*
 * What vpmu's commands say to the accountant: the one process, started on demand, that keeps a user's
 * cache account and admits reservations. Each packet is one of these structures.
 */
#ifndef HOST_PROTOCOL_H
#define HOST_PROTOCOL_H

#include "host/caches.h"
#include "host/meter.h"

#include <vpmu/admission.h>

/* It and the packets' sizes are part of the socket's name, so releases that differ here never meet. */
#define PROTOCOL_VERSION 1
/* The name of the rows for everything else that uses a cache. Their VCPU number is the cache's. */
#define HOST_NAME "host"

enum { MAX_GUEST_VCPUS = 64, MAX_HOST_VCPUS = 512, MAX_ROWS = MAX_HOST_VCPUS + MAX_CACHES };
enum { NAME_SIZE = 64, NOTES_SIZE = 128 };

struct guest {
	char name[NAME_SIZE];
	uint32_t vcpus;
	pid_t threads[MAX_GUEST_VCPUS];
	/* Each VCPU's; a budget of 0 is none. */
	struct vpmu_reservation reservation;
	/* Where each VCPU is pinned, or -1. A reservation at -1 is placed on one of `allowed`. */
	int32_t cpus[MAX_GUEST_VCPUS];
	cpu_set_t allowed;
};

struct request_packet {
	enum {
		REQUEST_JOIN,   /* with every VCPU's meters, or none; answered by a join_packet */
		REQUEST_NOTE,   /* not answered */
		REQUEST_SAMPLE, /* answered by a snapshot */
	} kind;
	union {
		struct guest guest;
		struct {
			uint32_t vcpu;
			char text[NOTES_SIZE];
		} note;
	};
};

struct join_packet {
	bool accepted;
	struct vpmu_error refusal;
	int32_t cpus[MAX_GUEST_VCPUS];
};

/* A VCPU, or the rest of one cache's users, since it joined. */
struct standing {
	uint64_t id; /* never used twice by one accountant; a snapshot is in its order */
	char name[NAME_SIZE];
	uint32_t vcpu;
	uint32_t metered; /* a bit for each meter_kind that it has */
	struct tally tallies[METER_KINDS];
	int64_t occupancy, cache_bytes; /* -1 if unknown */
	char notes[NOTES_SIZE];
};

/* Only `count` of the standings are sent. A VCPU that has left is in one last snapshot for each client. */
struct snapshot {
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint64_t count;
	struct standing standings[MAX_ROWS];
};

#endif
