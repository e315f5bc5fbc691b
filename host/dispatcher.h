/* Runs one CPU's timetable. Failures return NULL with the error filled in. */
#ifndef HOST_DISPATCHER_H
#define HOST_DISPATCHER_H

#include "host/protocol.h"

struct dispatcher;
struct server;

/* Claims the CPU against other users' accountants, whose reservations this one cannot see. */
struct dispatcher *dispatcher_create(int cpu, struct vpmu_error *error);
void dispatcher_destroy(struct dispatcher *dispatcher);
/* Each server's device threads may use this share of its budget besides. */
void dispatcher_set_device_share(struct dispatcher *dispatcher, double share);

/* The VCPU has been admitted. */
struct server *dispatcher_add(struct dispatcher *dispatcher, const struct guest *guest, pid_t thread,
                              struct vpmu_error *error);
/* Leaves its threads in whatever class they have, and lets go of a held one soon after. */
void server_remove(struct server *server);
void server_set_devices(struct server *server, const pid_t *threads, size_t count);
/* Without it, the VCPU is stopped when it next spends its budget. */
void server_allow_background(struct server *server, bool allowed);
struct service server_service(struct server *server);
/* Returns how long it has run since the last call, and gives the part that was beyond its budget. */
uint64_t server_lap(struct server *server, uint64_t *extra_ns);

#endif
