/* A connection to the accountant. */
#ifndef HOST_ACCOUNT_H
#define HOST_ACCOUNT_H

#include "host/protocol.h"

/* Beside 0 and -1: there is no accountant, or it has gone. The error is filled in. */
enum { ACCOUNT_GONE = -2 };

/* Returns a socket. With `start`, an accountant is started if there is none. */
int account_connect(bool start, struct vpmu_error *error);
/* Passes the meters of the VCPUs that are new to this connection. On success the error is empty, or a
 * warning. */
int account_join(int socket, const struct guest *guest, const int *meters, size_t count, pid_t *accountant,
                 struct vpmu_error *error);
/* Returns once the guest's threads have been put back as they were. */
void account_leave(int socket);
void account_note(int socket, uint32_t vcpu, const char *notes);
int account_sample(int socket, struct snapshot *snapshot, struct vpmu_error *error);

/* Takes a name that only one process on the host can have, whoever runs it. Returns a socket to keep, or -1.
 */
int account_claim(const char *name);

/* Anyone can reach an abstract socket, so each side checks who the other is. */
bool account_peer_is_us(int socket);

#endif
