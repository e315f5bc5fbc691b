/* The seccomp filter under which a guest's monitor runs. rules.c says what it allows. */
#ifndef VMM_CONFINE_FILTER_H
#define VMM_CONFINE_FILTER_H

#include "vmm/vmm.h"

#include <linux/filter.h>

struct terminal; /* its header and the kernel's for the same requests exclude each other */

/*
 * The IDs that the rules name, by their places in a table: this process, two virtiofsd processes with their
 * groups, and the VCPUs' threads. The compiled filter has FILTER_BLANK plus the place, which is no ID.
 */
enum {
	FILTER_SELF,
	FILTER_SERVERS,
	FILTER_VCPUS = FILTER_SERVERS + 4,
	FILTER_IDS = FILTER_VCPUS + VM_MAX_CPUS
};
enum { FILTER_BLANK = 0x7f000000 };

/*
 * Puts every thread under the filter for good. An ID of 0 is not in use. From then on a call that is not
 * allowed restores the terminal, names itself on standard error, and ends the process with VM_FAILURE_STATUS.
 */
int filter_install(const pid_t ids[FILTER_IDS], const struct terminal *terminal, struct vpmu_error *error);

/* What the build makes of rules.c. */
enum { FILTER_ROOM = 512, FILTER_CALLS = 512, FILTER_NAME_SIZE = 24 };
extern const struct sock_filter filter_program[];
extern const unsigned short filter_length;
extern const char filter_call_names[FILTER_CALLS][FILTER_NAME_SIZE];

#endif
