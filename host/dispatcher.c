/*
 * The timetable says whose slot it is, and the kernel's classes do the rest. SCHED_DEADLINE would not serve:
 * it cannot be pinned without carving up the host's cpusets, and stock kernels enforce it only on the tick.
 */
#include "host/dispatcher.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"
#include "host/devices.h"
#include "host/stopwatch.h"
#include "host/threads.h"
#include "host/worker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <vpmu/timetable.h>

/* So little of a budget is not worth a switch. */
#define CRUMB_NS (2 * VPMU_TURN_NS)
#define RETRY_NS NS_PER_MS

enum rank {
	RANK_BACKGROUND, /* SCHED_IDLE: it has spent its budget, or waits for its slot after doing so */
	RANK_HELD,       /* the same, where it may not run in the background */
	RANK_CREDIT,     /* it has slept, and may use the rest of its budget where no slot's owner is awake */
	RANK_SLOT,
};

struct server {
	struct vpmu_server plan; /* first, so that the timetable's pointers are ours */
	struct dispatcher *dispatcher;
	pid_t thread;
	struct stopwatch watch;
	int timer; /* of its credit */
	enum rank rank, spent_rank;
	int priority, credit_priority; /* 0 is SCHED_IDLE */
	bool is_traced, is_removed;
	uint64_t spent_ns; /* when its budget last ran out, or 0 */
	struct service service;
	uint64_t lap_total_ns, lap_used_ns;
	struct devices devices;
};

struct dispatcher {
	struct worker worker;
	int cpu, claim;
	uint64_t due_ns; /* when any server next needs attention, apart from its slots and timers */
	struct server *owner;
	uint64_t turn_began_ns;
	size_t count;
	struct vpmu_server *plans[2 * MAX_HOST_VCPUS]; /* with room for those that are leaving */
};

static struct server *server_at(const struct dispatcher *self, size_t index)
{
	return (struct server *)self->plans[index];
}

static void charge(struct server *server, uint64_t now)
{
	server->service.used_ns += vpmu_server_charge(&server->plan, stopwatch_lap(&server->watch));
	if (server->plan.left_ns <= CRUMB_NS) {
		server->plan.slot_ns = server->plan.left_ns = 0;
		server->spent_ns = now;
	}
}

static void renew(struct server *server, uint64_t now)
{
	struct vpmu_server *plan = &server->plan;
	uint64_t before = plan->deadline_ns, period = plan->reservation.period_ns;
	uint64_t skipped = before ? (now - before) / period : 0;

	if (server->rank == RANK_CREDIT)
		charge(server, now);
	else
		stopwatch_lap(&server->watch);
	if (before && !server->watch.has_slept)
		server->service.denied_periods += skipped + !!plan->left_ns;
	if (server->spent_ns)
		server->service.throttled_budget_ns += before - MIN(before, server->spent_ns);
	server->spent_ns = 0;
	server->watch.has_slept = server->watch.is_asleep && server->rank != RANK_HELD;
	vpmu_server_renew(plan, now, !before);
	server->service.budget_ns += plan->left_ns + skipped * plan->reservation.budget_ns;
	if (server->rank == RANK_CREDIT)
		thread_set_timer(server->timer, plan->left_ns);
}

static void set_priority(struct server *server, int priority)
{
	if (priority != server->priority)
		thread_set_class(server->thread, priority ? SCHED_FIFO : SCHED_IDLE, priority);
	server->priority = priority;
}

/* A thread that is to be held keeps its priority, since it must run to stop. */
static void set_rank(struct server *server, enum rank rank, uint64_t now)
{
	if (server->is_traced && rank != RANK_HELD)
		server->is_traced = !thread_release(server->thread);
	if (rank == server->rank)
		return;
	if (server->rank == RANK_CREDIT) {
		thread_set_timer(server->timer, 0);
		if (server->plan.left_ns)
			charge(server, now);
	} else if (server->rank != RANK_SLOT) {
		bool had_slept = server->watch.has_slept;

		stopwatch_lap(&server->watch);
		if (server->rank == RANK_HELD) { /* that was no sleep of its own */
			server->watch.has_slept = had_slept;
			server->watch.is_asleep = false;
		}
	}
	server->rank = rank;
	if (rank == RANK_CREDIT)
		thread_set_timer(server->timer, server->plan.left_ns);
	if (rank == RANK_HELD && !server->is_traced)
		server->is_traced = thread_hold(server->thread) == 0;
	/* Alone, it has nobody to outrank, and stays level with its device threads. */
	if (rank == RANK_SLOT && server->dispatcher->count > 1)
		set_priority(server, PRIORITY_SLOT);
	else if (rank >= RANK_CREDIT)
		set_priority(server, server->credit_priority);
	else if (rank == RANK_BACKGROUND || !server->is_traced)
		set_priority(server, 0);
	if (rank == RANK_HELD && !server->is_traced) /* a debugger has it */
		server->rank = RANK_BACKGROUND;
}

/* An owner that never slept has lost the rest to interrupts or to us, and its slot goes on. */
static void end_turn(struct server *owner, uint64_t turn_ns, uint64_t now)
{
	uint64_t slot_ns = owner->plan.slot_ns;

	charge(owner, now);
	owner->plan.slot_ns = slot_ns;
	vpmu_server_pass(&owner->plan, turn_ns);
	if (owner->plan.slot_ns + CRUMB_NS >= owner->plan.left_ns || !owner->watch.has_slept)
		owner->plan.slot_ns = owner->plan.left_ns;
}

static void free_server(struct server *server)
{
	stopwatch_close(&server->watch);
	close_fd(&server->timer);
	free(server);
}

/* Returns whether any is still waiting to be let go. */
static bool drop_removed(struct dispatcher *self)
{
	bool waiting = false;

	for (size_t i = self->count; i--;) {
		struct server *server = server_at(self, i);

		if (!server->is_removed)
			continue;
		if (server->is_traced && !thread_release(server->thread)) {
			waiting = true;
			continue;
		}
		self->plans[i] = self->plans[--self->count];
		free_server(server);
	}
	return waiting;
}

/* One that spent its last budget waits for its slot, which saves a switch and a timer in each period. */
static enum rank rank_outside_slot(const struct server *server)
{
	if (server->rank == RANK_SLOT)
		return server->plan.slot_ns < server->plan.left_ns ? RANK_CREDIT : server->spent_rank;
	return server->rank == RANK_CREDIT && !server->plan.left_ns ? server->spent_rank : server->rank;
}

/* Returns when it next needs attention, apart from its slots and timers. */
static uint64_t serve(struct server *server, int timer, uint64_t now)
{
	uint64_t due = devices_serve(&server->devices, timer, now);

	set_rank(server, server == server->dispatcher->owner ? RANK_SLOT : rank_outside_slot(server), now);
	if (server->rank == RANK_CREDIT)
		due = MIN(due, server->plan.deadline_ns);
	return server->is_traced && server->rank != RANK_HELD ? MIN(due, now + 2 * CRUMB_NS) : due;
}

static void settle_accounts(struct dispatcher *self, int timer, uint64_t now)
{
	if (self->owner)
		end_turn(self->owner, now - self->turn_began_ns, now);
	for (size_t i = 0; i < self->count && timer >= 0; i++) {
		struct server *server = server_at(self, i);

		if (timer == server->timer && server->rank == RANK_CREDIT) {
			charge(server, now);
			thread_set_timer(timer, server->plan.left_ns);
		}
	}
	for (size_t i = 0, count = self->count; i < count; i++)
		if (now >= self->plans[i]->deadline_ns)
			renew(server_at(self, i), now);
}

static void attend(struct dispatcher *self, struct server *server, int timer, uint64_t now)
{
	uint64_t due = server && !server->is_removed ? serve(server, timer, now) : UINT64_MAX;

	self->due_ns = MIN(self->due_ns, due);
}

static uint64_t dispatch(void *context, int timer)
{
	struct dispatcher *self = context;
	struct server *former = self->owner;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), turn_ends;
	/* Most rounds only pass the CPU from one owner to the next. */
	bool is_for_all = timer >= 0 || now >= self->due_ns;

	if (is_for_all)
		self->due_ns = drop_removed(self) ? now + RETRY_NS : UINT64_MAX;
	settle_accounts(self, timer, now);
	struct server *owner =
		(struct server *)vpmu_timetable_next(self->plans, self->count, now, &turn_ends);

	self->owner = owner;
	if (is_for_all) {
		for (size_t i = 0; i < self->count; i++)
			attend(self, server_at(self, i), timer, now);
	} else {
		attend(self, former, timer, now);
		attend(self, owner, timer, now);
	}
	self->turn_began_ns = clock_ns(CLOCK_MONOTONIC);
	if (owner &&
	    turn_ends == now + owner->plan.slot_ns + VPMU_TURN_NS) /* our own time is not the owner's */
		turn_ends += self->turn_began_ns - now;
	return MIN(self->due_ns, turn_ends);
}

/* Unlocks it after a change, which the next round takes up. */
static void publish(struct dispatcher *self)
{
	self->due_ns = 0;
	worker_unlock(&self->worker);
	worker_wake(&self->worker);
}

struct dispatcher *dispatcher_create(int cpu, struct vpmu_error *error)
{
	struct dispatcher *self = calloc(1, sizeof *self);
	char name[32];

	if (!self) {
		vpmu_fail(error, "no memory for a reservation; free some");
		return NULL;
	}
	snprintf(name, sizeof name, "cpu%d", cpu);
	self->worker = (struct worker){ .round = dispatch, .context = self };
	self->cpu = cpu;
	self->claim = account_claim(name);
	if (self->claim < 0)
		vpmu_fail(
			error,
			"CPU %d holds another user's reservations; choose another with --pin, or run as that user",
			cpu);
	else if (worker_start(&self->worker, "dispatcher", PRIORITY_DISPATCHER, cpu))
		vpmu_fail(
			error,
			"the accountant cannot schedule CPU %d: %m; stop the guests that were started without "
			"CAP_SYS_NICE or without that CPU",
			cpu);
	else
		return self;
	dispatcher_destroy(self);
	return NULL;
}

/* The kernel lets go of the threads that the worker held. */
void dispatcher_destroy(struct dispatcher *self)
{
	if (!self)
		return;
	worker_stop(&self->worker);
	while (self->count)
		free_server(server_at(self, --self->count));
	close_fd(&self->claim);
	free(self);
}

struct server *dispatcher_add(struct dispatcher *self, const struct guest *guest, pid_t thread,
                              struct vpmu_error *error)
{
	struct server *server = self->count < COUNT_OF(self->plans) ? malloc(sizeof *server) : NULL;
	double octaves = log2((double)guest->reservation.period_ns / VPMU_MIN_PERIOD_NS);

	if (!server) {
		vpmu_fail(error, "no memory for a reservation; free some");
		return NULL;
	}
	*server = (struct server){
		.plan.reservation = guest->reservation,
		.dispatcher = self,
		.thread = thread,
		.timer = thread_open_timer(thread, self->worker.id, WORKER_SIGNAL),
		.spent_rank = guest->no_background ? RANK_HELD : RANK_BACKGROUND,
		.credit_priority = PRIORITY_SHORTEST_PERIOD - (int)(4 * octaves),
	};
	server->devices.priority = server->credit_priority;
	server->devices.bound.period_ns = guest->reservation.period_ns;
	if (stopwatch_open(&server->watch, thread) || server->timer < 0 || thread_pin(thread, self->cpu) ||
	    thread_set_class(thread, SCHED_IDLE, 0)) {
		vpmu_fail(error, "cannot start a reservation on CPU %d: %m; see 'vpmu doctor'", self->cpu);
		free_server(server);
		return NULL;
	}
	worker_lock(&self->worker);
	self->plans[self->count++] = &server->plan;
	publish(self);
	return server;
}

void server_remove(struct server *server)
{
	struct dispatcher *self = server->dispatcher;

	worker_lock(&self->worker);
	/* Nobody will end their turns now, and they would keep the caller from putting them back. */
	thread_set_class(server->thread, SCHED_OTHER, 0);
	for (size_t i = 0; i < server->devices.count; i++)
		thread_set_class(server->devices.threads[i], SCHED_OTHER, 0);
	devices_set(&server->devices, NULL, 0, self->cpu, 0);
	server->is_removed = true;
	server->plan = (struct vpmu_server){ .deadline_ns = INT64_MAX };
	if (self->owner == server)
		self->owner = NULL;
	publish(self);
}

void dispatcher_set_device_share(struct dispatcher *self, double share)
{
	worker_lock(&self->worker);
	for (size_t i = 0; i < self->count; i++) {
		struct server *server = server_at(self, i);

		server->devices.bound.budget_ns =
			(uint64_t)(share * (double)server->plan.reservation.budget_ns);
	}
	publish(self);
}

void server_set_devices(struct server *server, const pid_t *threads, size_t count)
{
	struct dispatcher *self = server->dispatcher;

	worker_lock(&self->worker);
	devices_set(&server->devices, threads, count, self->cpu, self->worker.id);
	worker_unlock(&self->worker);
}

void server_allow_background(struct server *server, bool allowed)
{
	worker_lock(&server->dispatcher->worker);
	server->spent_rank = allowed ? RANK_BACKGROUND : RANK_HELD;
	worker_unlock(&server->dispatcher->worker);
}

uint64_t server_lap(struct server *server, uint64_t *extra_ns)
{
	worker_lock(&server->dispatcher->worker);
	uint64_t ran_ns = server->watch.total_ns - MIN(server->lap_total_ns, server->watch.total_ns);

	*extra_ns = ran_ns - MIN(ran_ns, server->service.used_ns - server->lap_used_ns);
	server->lap_total_ns = server->watch.total_ns;
	server->lap_used_ns = server->service.used_ns;
	worker_unlock(&server->dispatcher->worker);
	return ran_ns;
}

struct service server_service(struct server *server)
{
	worker_lock(&server->dispatcher->worker);
	struct service service = server->service;

	worker_unlock(&server->dispatcher->worker);
	return service;
}
