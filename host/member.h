/* A running guest's place in the account, and its recording. A thread keeps both up. */
#ifndef HOST_MEMBER_H
#define HOST_MEMBER_H

#include "host/protocol.h"

struct member_config {
	const struct vpmu_host *host;
	const char *recording; /* a path, or NULL */
	uint64_t interval_ns;
	/* Told of trouble that need not stop the guest. */
	void (*warn)(const char *text);
};

struct member;

/* Meters the guest's threads, and has it admitted and scheduled. */
struct member *member_join(const struct guest *guest, const struct member_config *config,
                           struct vpmu_error *error);
/* Follows hot-plug: these are now its VCPUs' threads, with 0 for none. */
void member_replug(struct member *member, const pid_t threads[MAX_GUEST_VCPUS]);
/* Adds a word to a VCPU's notes, from any thread. Returns true if no VCPU had it before. */
bool member_note(struct member *member, uint32_t vcpu, const char *word);
/* Records the last interval, and leaves. */
void member_leave(struct member *member);

/* Returns the meter that counts an event on a VCPU's thread all the time, or -1. The member keeps it. */
int member_lend(const struct member *member, pid_t thread, const struct vpmu_event *event);

#endif
