/* From the names of events to a model's counters and register values. */
#ifndef VPMU_ENCODE_H
#define VPMU_ENCODE_H

#include <vpmu/pmu.h>

enum { VPMU_MAX_EVENTS = 32, VPMU_MAX_SETTINGS = 4 * VPMU_MAX_EVENTS };
/* Counters are numbered from 0, and Intel's fixed ones from here. */
enum { VPMU_FIRST_FIXED = 32 };

struct vpmu_request {
	char name[256];
	const struct vpmu_model *unit; /* the model, or its uncore */
	struct vpmu_event event;
	uint64_t counters; /* those that can count it */
};

/*
 * Takes a name that vpmu_request_at gives, with libpfm4's unit masks and modifiers where the name is
 * libpfm4's, or a raw code such as r01c2. It may end with :u or :k. For the tables of processors other than
 * the host's, the environment must have LIBPFM_ENCODE_INACTIVE=1.
 */
int vpmu_request_parse(const struct vpmu_model *model, const char *text, struct vpmu_request *request,
                       struct vpmu_error *error);
/* Fills in the model's index-th event. False past the last. */
bool vpmu_request_at(const struct vpmu_model *model, size_t index, struct vpmu_request *request);

struct vpmu_assignment {
	unsigned counters[VPMU_MAX_EVENTS]; /* for each request */
	/* What to write, in this order, to start them all. */
	struct vpmu_setting {
		uint32_t msr;
		uint64_t value;
	} settings[VPMU_MAX_SETTINGS];
	size_t setting_count;
};

/* Finds an assignment whenever there is one. Otherwise the error names the fewest events that conflict, and
 * why. */
int vpmu_assign(const struct vpmu_request *requests, size_t count, struct vpmu_assignment *assignment,
                struct vpmu_error *error);

/* Writes a set of counters, such as "0-3,fixed1". */
void vpmu_counters_name(uint64_t counters, char *name, size_t size);

#endif
