/* A guest is in the books for as long as its connection lasts, so nothing stays booked after kill -9. */
#include "host/accountant.h"

#include "base/cpus.h"
#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"
#include "host/scheduler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_CLIENTS = MAX_HOST_VCPUS + 64 };
/* Descriptors beyond a newcomer's own meters: for each VCPU's scheduling, and for readers and /proc. */
enum { FDS_PER_VCPU = 6, SPARE_FDS = 16 };

#define UPDATE_NS (100 * NS_PER_MS)
#define ONLINE_CPUS "/sys/devices/system/cpu/online"

struct client {
	int socket;
	uint64_t sampled_ns;       /* 0 if never */
	struct resident *resident; /* NULL until it joins */
	int process;               /* a pidfd of its guest, or -1 */
};

struct accountant {
	struct ledger *ledger;
	struct undo *undo;
	struct scheduler *scheduler;
	uint64_t due_ns;
	cpu_set_t online;
	size_t count;
	struct client clients[MAX_CLIENTS];
	struct snapshot snapshot;
};

/* Descriptors are given out lowest first, so it is enough that the highest are free. */
static int check_descriptors(size_t vcpus, struct vpmu_error *error)
{
	rlim_t needed = SPARE_FDS + FDS_PER_VCPU * vcpus;
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	for (rlim_t i = 1; i <= needed; i++)
		if (i > limit.rlim_cur || fcntl((int)(limit.rlim_cur - i), F_GETFD) >= 0)
			return vpmu_fail(
				error,
				"the cache accountant has too few descriptors left of the %lu that its first "
				"guest allowed; stop the others, and raise 'ulimit -n'",
				limit.rlim_cur);
	return 0;
}

static int check_newcomer(struct accountant *self, const struct client *client, const struct guest *guest,
                          size_t vcpus, struct vpmu_error *error)
{
	if (vcpus > ledger_room(self->ledger))
		ledger_forget(self->ledger, UINT64_MAX);
	if (vcpus > ledger_room(self->ledger))
		return vpmu_fail(error, "this would make more than %d VCPUs on the host; stop another guest",
		                 MAX_HOST_VCPUS);
	for (uint32_t vcpu = 0; vcpu < guest->vcpus; vcpu++)
		if (guest->cpus[vcpu] >= 0 && !CPU_ISSET(guest->cpus[vcpu], &self->online))
			return vpmu_fail(error,
			                 "CPU %d is offline; bring it back, or choose another with --pin",
			                 guest->cpus[vcpu]);
	for (size_t i = 0; i < self->count; i++) {
		const struct resident *other = self->clients[i].resident;

		if (!other || other == client->resident)
			continue;
		if (other->guest.process == guest->process)
			return vpmu_fail(error,
			                 "process %d is already in the account, as %s; see 'vpmu report'",
			                 guest->process, other->guest.name);
		if (strcmp(other->guest.name, guest->name) == 0)
			return vpmu_fail(error, "--name %s: a running guest has that name; choose another",
			                 guest->name);
	}
	return 0;
}

static void send_away(struct accountant *self, struct client *client)
{
	if (client->resident)
		scheduler_dismiss(self->scheduler, client->resident);
	free(client->resident);
	client->resident = NULL;
	close_fd(&client->process);
}

/* A killed guest's member leaves a moment later, and whoever comes next may want its name or its share. */
static void send_away_the_dead(struct accountant *self)
{
	for (size_t i = 0; i < self->count; i++)
		if (poll(&(struct pollfd){ self->clients[i].process, POLLIN, 0 }, 1, 0) > 0)
			send_away(self, &self->clients[i]);
}

static bool has_lost_a_cpu(const struct accountant *self, const struct resident *resident)
{
	for (size_t i = 0; resident && i < MAX_GUEST_VCPUS; i++) {
		const struct seat *seat = resident->seats[i];

		if (seat && seat->cpu >= 0 && !CPU_ISSET(seat->cpu, &self->online))
			return true;
	}
	return false;
}

/*
 * The kernel moves the threads of a CPU that goes offline to others, where a reservation would take time that
 * is not its own. Such a guest is cut off, so that its member joins again and is admitted afresh.
 */
static void follow_cpus(struct accountant *self)
{
	cpu_set_t before = self->online;

	if (!cpus_read(ONLINE_CPUS, &self->online) || CPU_EQUAL(&before, &self->online))
		return;
	ledger_update(self->ledger);
	ledger_reopen_cpus(self->ledger);
	for (size_t i = 0; i < self->count; i++) {
		if (!has_lost_a_cpu(self, self->clients[i].resident))
			continue;
		send_away(self, &self->clients[i]);
		shutdown(self->clients[i].socket, SHUT_RDWR);
	}
}

static void review(struct accountant *self)
{
	follow_cpus(self);
	ledger_update(self->ledger);
	ledger_snapshot(self->ledger, UINT64_MAX, &self->snapshot);
	scheduler_review(self->scheduler, &self->snapshot);
	self->due_ns = clock_ns(CLOCK_MONOTONIC) + UPDATE_NS;
}

/* A VCPU that is plugged in later and does not fit is still accounted. Meters that are taken become -1. */
static int seat_all(struct accountant *self, struct resident *resident, uint64_t fresh, int *meters,
                    bool is_update, struct vpmu_error *error)
{
	struct vpmu_error ignored;

	FOR_EACH_BIT(vcpu, fresh) {
		if (scheduler_seat(self->scheduler, resident, (uint32_t)vcpu, meters, false, error) &&
		    (!is_update ||
		     scheduler_seat(self->scheduler, resident, (uint32_t)vcpu, meters, true, &ignored)))
			return -1;
		for (int kind = 0; meters && kind < METER_KINDS; kind++)
			*meters++ = -1;
	}
	return 0;
}

static bool is_sound(const struct guest *guest)
{
	const struct vpmu_reservation *asked = &guest->reservation;

	for (size_t i = 0; i < MAX_GUEST_VCPUS; i++)
		if (guest->cpus[i] >= CPU_SETSIZE || guest->threads[i] < 0)
			return false;
	return guest->process > 0 && guest->vcpus <= MAX_GUEST_VCPUS &&
	       (!asked->budget_ns ||
	        (asked->period_ns >= VPMU_MIN_PERIOD_NS && asked->period_ns <= VPMU_MAX_PERIOD_NS));
}

/* Returns false for a request that no release of ours would send. */
static bool join(struct accountant *self, struct client *client, struct guest *guest, int *meters,
                 size_t count)
{
	struct join_packet answer = { .accountant = getpid() };
	bool is_update = client->resident;
	uint64_t fresh = 0;

	if (!is_sound(guest) || (!is_update && !(client->resident = calloc(1, sizeof *client->resident))))
		return false;
	struct resident *resident = client->resident;

	if (!is_update) {
		send_away_the_dead(self);
		follow_cpus(self);
		client->process = pidfd_open(guest->process, 0);
	}
	guest->name[NAME_SIZE - 1] = '\0';
	CPU_AND(&guest->allowed, &guest->allowed, &self->online);
	for (uint32_t vcpu = 0; vcpu < MAX_GUEST_VCPUS; vcpu++) {
		if (resident->seats[vcpu] && resident->seats[vcpu]->thread != guest->threads[vcpu])
			scheduler_unseat(self->scheduler, resident, vcpu);
		fresh |= guest->threads[vcpu] && !resident->seats[vcpu] ? BIT(vcpu) : 0;
	}
	size_t vcpus = (size_t)__builtin_popcountll(fresh);

	/* Meters that found no descriptor have been dropped on the way. */
	bool has_room = check_descriptors(vcpus, &answer.refusal) == 0;

	if (has_room && count && count != vcpus * METER_KINDS)
		return false;
	if (has_room && check_newcomer(self, client, guest, vcpus, &answer.refusal) == 0) {
		resident->guest = *guest;
		answer.accepted = seat_all(self, resident, fresh, count ? meters : NULL, is_update,
		                           &answer.refusal) == 0;
	}
	if (!answer.accepted)
		send_away(self, client);
	self->due_ns = 0;
	return send_with_fds(client->socket, &answer, sizeof answer, NULL, 0) == 0;
}

static bool sample(struct accountant *self, struct client *client)
{
	struct snapshot *snapshot = &self->snapshot;

	scheduler_report(self->scheduler);
	ledger_update(self->ledger);
	ledger_snapshot(self->ledger, client->sampled_ns ? client->sampled_ns : UINT64_MAX, snapshot);
	scheduler_number(self->scheduler, snapshot);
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
		well = join(self, client, &request.guest, fds, count);
	else if (well && request.kind == REQUEST_SAMPLE)
		well = sample(self, client);
	else if (well && client->resident && request.note.vcpu < MAX_GUEST_VCPUS &&
	         client->resident->seats[request.note.vcpu])
		ledger_note(self->ledger, client->resident->seats[request.note.vcpu]->id, request.note.text);
	while (count)
		close_fd(&fds[--count]);
	return well;
}

static void dismiss(struct accountant *self, struct client *client)
{
	send_away(self, client);
	close(client->socket);
	*client = self->clients[--self->count];
}

static void welcome(struct accountant *self, int listener)
{
	int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (socket < 0 && (errno == EMFILE || errno == ENFILE)) /* it waits for another to leave */
		usleep(10000);
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ sizeof(struct snapshot) }, sizeof(int));
	if (socket >= 0 && self->count < MAX_CLIENTS && account_peer_is_us(socket))
		self->clients[self->count++] = (struct client){ .socket = socket, .process = -1 };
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
	struct pollfd fds[MAX_CLIENTS + 2];
	size_t count = self->count;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct timespec wait = ns_to_timespec(count && self->due_ns > now ? self->due_ns - now : 0);

	for (size_t i = 0; i <= count; i++)
		fds[i] = (struct pollfd){ .fd = i < count ? self->clients[i].socket : listener,
			                  .events = POLLIN };
	fds[count + 1] = (struct pollfd){ .fd = undo_line(self->undo) };
	if (ppoll(fds, count + 2, !count || scheduler_is_busy(self->scheduler) ? &wait : NULL, NULL) == 0 &&
	    !count)
		return false;
	if (fds[count + 1].revents)
		undo_replace_guard(self->undo);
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
		review(self);
	forget_what_all_have_seen(self);
	return true;
}

int accountant_serve(int listener, struct vpmu_error *error)
{
	struct accountant *self = calloc(1, sizeof *self);
	cpu_set_t everywhere;
	int result = 0;

	/* It serves every guest, wherever the first one's command was confined. */
	memset(&everywhere, 0xff, sizeof everywhere);
	sched_setaffinity(0, sizeof everywhere, &everywhere);
	fcntl(listener, F_SETFL, O_NONBLOCK);
	if (!self || !(self->ledger = ledger_create()) || !(self->undo = undo_create(listener)) ||
	    !(self->scheduler = scheduler_create(self->ledger, self->undo))) {
		result = vpmu_fail(error, "no memory for the cache account; free some");
	} else {
		self->online = everywhere;
		cpus_read(ONLINE_CPUS, &self->online);
		while (serve_once(self, listener))
			continue;
	}
	if (self) {
		scheduler_destroy(self->scheduler);
		undo_destroy(self->undo);
		ledger_destroy(self->ledger);
	}
	close(listener);
	free(self);
	return result;
}
