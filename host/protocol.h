/*
 * What vpmu's commands say to the accountant: the one process, started on demand, that keeps a user's
 * cache account and admits reservations. Each packet is one of these structures.
 */
#ifndef HOST_PROTOCOL_H
#define HOST_PROTOCOL_H

#include "host/standing.h"

#include <vpmu/admission.h>

/* It and the packets' sizes are part of the socket's name, so releases that differ here never meet. */
#define PROTOCOL_VERSION 2

/* The name of the monitor's child that keeps its guest in the account. */
#define MEMBER_THREAD "vpmu-deputy"

struct guest {
	char name[NAME_SIZE];
	pid_t process;
	bool is_attached; /* its monitor is not ours */
	uint32_t vcpus;
	pid_t threads[MAX_GUEST_VCPUS]; /* 0 for a VCPU that is not plugged in */
	/* Each VCPU's; 0 is none. */
	struct vpmu_reservation reservation;
	uint64_t floor_bytes;
	bool no_background;
	/* Where each VCPU is pinned, or -1 for any of `allowed`. */
	int32_t cpus[MAX_GUEST_VCPUS];
	cpu_set_t allowed;
	bool keeps_affinity; /* someone else has placed its VCPUs, so they are not spread */
};

struct note {
	uint32_t vcpu;
	char text[NOTES_SIZE];
};

struct request_packet {
	enum {
		/* With each new VCPU's meters, or none; answered by a join_packet. Repeated when VCPUs
		   change. */
		REQUEST_JOIN,
		REQUEST_NOTE,   /* not answered */
		REQUEST_SAMPLE, /* answered by a snapshot */
	} kind;
	union {
		struct guest guest;
		struct note note;
	};
};

struct join_packet {
	bool accepted;
	struct vpmu_error refusal; /* if accepted, empty or what a new VCPU must do without */
	pid_t accountant;
};

#endif
