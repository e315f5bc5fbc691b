/* A connection to the accountant. */
#ifndef HOST_ACCOUNT_H
#define HOST_ACCOUNT_H

#include "host/protocol.h"

/* Beside 0 and -1: there is no accountant, or it has gone. The error is filled in. */
enum { ACCOUNT_GONE = -2 };

/* Returns a socket. With `start`, an accountant is started if there is none. */
int account_connect(bool start, struct vpmu_error *error);
/* Passes the meters, if not NULL, as METER_KINDS for each VCPU. Fills in guest->cpus. */
int account_join(int socket, struct guest *guest, const int *meters, struct vpmu_error *error);
void account_note(int socket, uint32_t vcpu, const char *notes);
int account_sample(int socket, struct snapshot *snapshot, struct vpmu_error *error);

/* Anyone can reach an abstract socket, so each side checks who the other is. */
bool account_peer_is_us(int socket);

#endif
