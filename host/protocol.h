/*
 * What vpmu's commands say to the accountant: the one process, started on demand, that keeps a user's
 * cache account and admits reservations. Each packet is one of these structures.
 */
#ifndef HOST_PROTOCOL_H
#define HOST_PROTOCOL_H

#include "host/standing.h"

#include <vpmu/admission.h>

/* It and the packets' sizes are part of the socket's name, so releases that differ here never meet. */
#define PROTOCOL_VERSION 1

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

#endif
