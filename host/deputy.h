/*
 * A child process that is a guest's member on its monitor's behalf. Joining, recording and starting an
 * accountant take rights that a monitor gives up, and a monitor that its guest has taken over must not speak
 * to the accountant. Once the guest runs, the deputy hears nothing from it but notes.
 */
#ifndef HOST_DEPUTY_H
#define HOST_DEPUTY_H

#include "host/member.h"

struct deputy;

/* Forks, so call it while the process is small and has one thread. The deputy ends when this process does. */
struct deputy *deputy_start(const struct member_config *config, struct vpmu_error *error);
/* As member_join. */
int deputy_join(struct deputy *deputy, const struct guest *guest, struct vpmu_error *error);

/* While the guest runs, call deputy_listen whenever this is readable, until it returns false. */
int deputy_line(const struct deputy *deputy);
bool deputy_listen(struct deputy *deputy);

/* Any thread may call these two. */

/* Adds a word to a VCPU's notes. Returns true if no VCPU had it before. */
bool deputy_note(struct deputy *deputy, uint32_t vcpu, const char *word);
/* Returns the meter that counts an event on a VCPU's thread all the time, or -1. The deputy keeps it. */
int deputy_lend(const struct deputy *deputy, pid_t thread, const struct vpmu_event *event);

/*
 * Returns once the last interval is recorded and the guest has left the account, or on a signal. Unless
 * patient, it waits a second at most for a pipe's reader.
 */
void deputy_stop(struct deputy *deputy, bool patient);

#endif
