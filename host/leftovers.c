#include "host/leftovers.h"

#include "base/macros.h"
#include "host/dispatcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The CPU's line has its user, nice, system, idle and I/O wait times, in ticks. Returns 0 on failure. */
static uint64_t read_idle_ns(int cpu)
{
	FILE *file = fopen("/proc/stat", "re");
	char line[256], name[16];
	size_t length = (size_t)snprintf(name, sizeof name, "cpu%d ", cpu);
	uint64_t ticks = 0;

	if (!file)
		return 0;
	while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
		char *rest = line + length;

		for (int field = 0; field < 5 && strncmp(line, name, length) == 0; field++) {
			uint64_t value = strtoull(rest, &rest, 10);

			ticks += field >= 3 ? value : 0;
		}
	}
	fclose(file);
	return ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

void leftovers_review(struct leftovers *self, const struct seating *seating, int cpu, uint64_t now)
{
	struct seat *seats[MAX_HOST_VCPUS];
	uint64_t extra_ns[MAX_HOST_VCPUS], ran_ns = 0, round_ns = now - self->reviewed_ns;
	size_t count = 0;

	for (size_t i = 0; i < seating->count; i++) {
		if (!seating->seats[i]->server || seating->seats[i]->cpu != cpu)
			continue;
		if (round_ns < seating->seats[i]->reservation.period_ns) /* its time may not be in yet */
			return;
		seats[count++] = seating->seats[i];
	}
	for (size_t i = 0; i < count; i++)
		ran_ns += server_lap(seats[i]->server, &extra_ns[i]);
	uint64_t idle_ns = self->knows_idle ? read_idle_ns(cpu) : self->idle_ns;
	struct vpmu_usage usage = { .idle = (double)(idle_ns - self->idle_ns) / (double)round_ns };
	bool needs_idle = false;

	usage.others = 1 - usage.idle - (double)ran_ns / (double)round_ns;
	for (size_t i = 0; i < count; i++) {
		usage.extra = (double)extra_ns[i] / (double)round_ns;
		needs_idle |= vpmu_background_judge(&seats[i]->background, usage);
		server_allow_background(seats[i]->server, !seats[i]->resident->guest.no_background &&
		                                                  !seats[i]->background.must_yield);
	}
	*self = (struct leftovers){ now, needs_idle && !self->knows_idle ? read_idle_ns(cpu) : idle_ns,
		                    needs_idle };
}
