/* A guest is in the books for as long as its connection lasts, so nothing stays booked after kill -9. */
#include "host/accountant.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"
#include "host/ledger.h"
#include "host/placement.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_CLIENTS = MAX_HOST_VCPUS + 64 };

#define UPDATE_NS (100 * NS_PER_MS)

struct client {
	int socket;
	uint64_t sampled_ns; /* 0 if never */
	uint64_t first_id;
	struct guest guest; /* with no VCPUs until it joins */
};

struct accountant {
	struct ledger *ledger;
	uint64_t due_ns;
	size_t count;
	struct client clients[MAX_CLIENTS];
	struct snapshot snapshot;
};

static int admit(struct accountant *self, struct guest *guest, struct vpmu_error *error)
{
	const struct guest *others[MAX_CLIENTS];

	if (guest->vcpus > ledger_room(self->ledger))
		ledger_forget(self->ledger, UINT64_MAX);
	if (guest->vcpus > ledger_room(self->ledger))
		return vpmu_fail(error, "this would make more than %d VCPUs on the host; stop another guest",
		                 MAX_HOST_VCPUS);
	for (size_t i = 0; i < self->count; i++) {
		others[i] = &self->clients[i].guest;
		if (others[i]->vcpus && strcmp(others[i]->name, guest->name) == 0)
			return vpmu_fail(error, "--name %s: a running guest has that name; choose another",
			                 guest->name);
	}
	return place_reservations(guest, others, self->count, error);
}

/* Returns false for a request that no release of ours would send. */
static bool join(struct accountant *self, struct client *client, struct guest *guest, const int *meters,
                 size_t *count)
{
	struct join_packet answer = { 0 };

	if (client->guest.vcpus || !guest->vcpus || guest->vcpus > MAX_GUEST_VCPUS ||
	    (*count && *count != (size_t)guest->vcpus * METER_KINDS))
		return false;
	guest->name[NAME_SIZE - 1] = '\0';
	answer.accepted = admit(self, guest, &answer.refusal) == 0;
	if (answer.accepted) {
		client->guest = *guest;
		client->first_id = ledger_add(self->ledger, guest, *count ? meters : NULL);
		*count = 0;
		memcpy(answer.cpus, guest->cpus, sizeof answer.cpus);
	}
	return send_with_fds(client->socket, &answer, sizeof answer, NULL, 0) == 0;
}

static void update(struct accountant *self)
{
	ledger_update(self->ledger);
	self->due_ns = clock_ns(CLOCK_MONOTONIC) + UPDATE_NS;
}

static bool sample(struct accountant *self, struct client *client)
{
	struct snapshot *snapshot = &self->snapshot;

	update(self);
	ledger_snapshot(self->ledger, client->sampled_ns ? client->sampled_ns : UINT64_MAX, snapshot);
	client->sampled_ns = snapshot->time_ns;
	return send_with_fds(client->socket, snapshot,
	                     (size_t)((char *)&snapshot->standings[snapshot->count] - (char *)snapshot), NULL,
	                     0) == 0;
}

/* Returns false when the client has gone, or must go. */
static bool serve(struct accountant *self, struct client *client)
{
	struct request_packet request;
	int fds[MAX_PASSED_FDS];
	size_t count;
	bool well = receive_with_fds(client->socket, &request, sizeof request, fds, &count) == sizeof request;

	if (well && request.kind == REQUEST_JOIN)
		well = join(self, client, &request.guest, fds, &count);
	else if (well && request.kind == REQUEST_SAMPLE)
		well = sample(self, client);
	else if (well && request.note.vcpu < client->guest.vcpus)
		ledger_note(self->ledger, client->first_id + request.note.vcpu, request.note.text);
	while (count)
		close(fds[--count]);
	return well;
}

static void dismiss(struct accountant *self, struct client *client)
{
	if (client->guest.vcpus)
		ledger_retire(self->ledger, client->first_id, client->guest.vcpus);
	close(client->socket);
	*client = self->clients[--self->count];
}

static void welcome(struct accountant *self, int listener)
{
	int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (socket >= 0 && self->count < MAX_CLIENTS && account_peer_is_us(socket))
		self->clients[self->count++] = (struct client){ .socket = socket };
	else
		close_fd(&socket);
}

static void forget_what_all_have_seen(struct accountant *self)
{
	uint64_t seen_ns = UINT64_MAX;

	for (size_t i = 0; i < self->count; i++)
		if (self->clients[i].sampled_ns)
			seen_ns = MIN(seen_ns, self->clients[i].sampled_ns);
	ledger_forget(self->ledger, seen_ns);
}

/* Returns false when there is nobody left to serve. */
static bool serve_once(struct accountant *self, int listener)
{
	struct pollfd fds[MAX_CLIENTS + 1];
	size_t count = self->count;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct timespec wait = ns_to_timespec(count && self->due_ns > now ? self->due_ns - now : 0);

	for (size_t i = 0; i <= count; i++)
		fds[i] = (struct pollfd){ .fd = i < count ? self->clients[i].socket : listener,
			                  .events = POLLIN };
	if (ppoll(fds, count + 1, !count || ledger_is_busy(self->ledger) ? &wait : NULL, NULL) == 0 && !count)
		return false;
	/* Those who have gone first, so that their names and reservations are free for whoever comes next. */
	for (size_t i = count; i--;)
		if (fds[i].revents & POLLHUP)
			dismiss(self, &self->clients[i]);
	for (size_t i = count; i-- && count == self->count;)
		if (fds[i].revents && !serve(self, &self->clients[i]))
			dismiss(self, &self->clients[i]);
	if (fds[count].revents)
		welcome(self, listener);
	if (clock_ns(CLOCK_MONOTONIC) >= self->due_ns)
		update(self);
	forget_what_all_have_seen(self);
	return true;
}

int accountant_serve(int listener, struct vpmu_error *error)
{
	struct accountant *self = calloc(1, sizeof *self);

	if (!self || !(self->ledger = ledger_create())) {
		free(self);
		return vpmu_fail(error, "no memory for the cache account; free some");
	}
	fcntl(listener, F_SETFL, O_NONBLOCK);
	while (serve_once(self, listener))
		continue;
	close(listener);
	ledger_destroy(self->ledger);
	free(self);
	return 0;
}
