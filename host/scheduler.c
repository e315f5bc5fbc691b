#include "host/scheduler.h"

#include "base/macros.h"
#include "host/devices.h"
#include "host/dispatcher.h"
#include "host/leftovers.h"
#include "host/partition.h"
#include "host/placement.h"
#include "host/resctrl.h"
#include "host/threads.h"
#include "host/warden.h"

#include <stdlib.h>
#include <string.h>

/* Most device threads start with the guest, so the search for new ones slows down. */
#define FIRST_SCAN_GAP_NS (100 * NS_PER_MS)
#define LAST_SCAN_GAP_NS (2 * NS_PER_S)

/* Far more IDs than can be given out while a client has yet to see that a VCPU has left. */
enum { NUMBERS = 1 << 16 };

_Static_assert((int)MAX_CACHES <= (int)VPMU_MAX_DOMAINS, "every cache is a domain");

struct scheduler {
	struct ledger *ledger;
	struct undo *undo;
	struct warden *warden;
	struct dispatcher *dispatchers[CPU_SETSIZE];
	struct leftovers leftovers[CPU_SETSIZE];
	struct seating seating;
	bool is_partitioned;
	uint64_t reviewed_ns;
	uint8_t numbers[NUMBERS]; /* of the VCPUs that have left, by ID */
};

struct scheduler *scheduler_create(struct ledger *ledger, struct undo *undo)
{
	struct scheduler *self = calloc(1, sizeof *self);

	if (!self || !(self->warden = warden_create())) {
		free(self);
		return NULL;
	}
	self->ledger = ledger;
	self->undo = undo;
	self->seating.cache_count = caches_find(self->seating.caches);
	return self;
}

void scheduler_destroy(struct scheduler *self)
{
	if (self)
		warden_destroy(self->warden);
	free(self);
}

static bool is_best_effort(const struct seat *seat)
{
	return !seat->reservation.budget_ns && !seat->floor_bytes;
}

static void note_group(struct scheduler *self, struct seat *seat, bool is_partitioned)
{
	if (seat->is_partitioned != is_partitioned)
		ledger_rewatch(self->ledger, seat->id);
	seat->is_partitioned = is_partitioned;
}

/* Where hardware keeps the floors, the warden has nothing to do. */
static void partition(struct scheduler *self)
{
	const struct seating *seating = &self->seating;
	uint64_t floors[MAX_CACHES], sum = 0;

	place_floors(seating, floors);
	for (size_t i = 0; i < seating->cache_count; i++)
		sum += floors[i];
	if (!sum && !self->is_partitioned)
		return;
	self->is_partitioned =
		sum && partition_set(RESCTRL_ROOT, seating->caches, seating->cache_count, floors);
	for (size_t i = 0; i < seating->count && self->is_partitioned; i++) {
		struct seat *seat = seating->seats[i];

		if (!is_best_effort(seat) || seat->is_partitioned)
			continue;
		self->is_partitioned = partition_confine(RESCTRL_ROOT, seat->thread);
		note_group(self, seat, self->is_partitioned);
	}
	if (!self->is_partitioned) {
		partition_remove(RESCTRL_ROOT);
		for (size_t i = 0; i < seating->count; i++)
			note_group(self, seating->seats[i], false);
	}
	warden_excuse(self->warden, self->is_partitioned);
}

/* The seat whose server has the guest's device threads, if any. */
static struct seat *first_served(const struct resident *resident)
{
	for (size_t i = 0; i < MAX_GUEST_VCPUS; i++)
		if (resident->seats[i] && resident->seats[i]->server)
			return resident->seats[i];
	return NULL;
}

static void scan_devices(struct scheduler *self, struct resident *resident, uint64_t now)
{
	struct seat *seat = first_served(resident);
	pid_t devices[MAX_DEVICE_THREADS];

	resident->scan_gap_ns = MIN(MAX(2 * resident->scan_gap_ns, FIRST_SCAN_GAP_NS), LAST_SCAN_GAP_NS);
	resident->scan_due_ns = now + resident->scan_gap_ns;
	if (seat)
		server_set_devices(seat->server, devices,
		                   devices_find(&resident->guest, self->undo, devices));
}

/* Shares out what the CPU's reservations leave for devices, or gives the CPU up if it has none. */
static void rebalance(struct scheduler *self, int cpu)
{
	double load = place_load(&self->seating, cpu);

	if (load > 0) {
		dispatcher_set_device_share(self->dispatchers[cpu], vpmu_device_share(load));
	} else {
		dispatcher_destroy(self->dispatchers[cpu]);
		self->dispatchers[cpu] = NULL;
	}
}

static int take_charge(struct scheduler *self, struct seat *seat, const int *meters, struct vpmu_error *error)
{
	const struct guest *guest = &seat->resident->guest;

	if (seat->floor_bytes && !meters)
		return vpmu_fail(error, "--cache-floor needs this host's cache counters; see 'vpmu doctor'");
	if (place_seat(&self->seating, seat, error))
		return -1;
	if (seat->cpu >= 0 && undo_save(self->undo, guest->process, guest->process))
		return vpmu_fail(
			error,
			"cannot record how the guest is scheduled: %m; raise 'ulimit -u', or stop another guest");
	if (meters && !(seat->ward = warden_add(self->warden, seat->thread, meters, seat->floor_bytes,
	                                        is_best_effort(seat))))
		return vpmu_fail(
			error,
			"the accountant cannot watch the cache: %m; stop the guests that were started without CAP_SYS_NICE");
	if (guest->reservation.budget_ns &&
	    !seat->reservation.budget_ns) { /* it was born of a device thread */
		thread_set_class(seat->thread, SCHED_OTHER, 0);
		place_apply(&self->seating, seat);
	}
	if (!seat->reservation.budget_ns)
		return seat->cpu >= 0 && place_apply(&self->seating, seat)
		               ? vpmu_fail(error,
		                           "cannot pin a VCPU to CPU %d: %m; choose another with --pin",
		                           seat->cpu)
		               : 0;
	struct dispatcher **dispatcher = &self->dispatchers[seat->cpu];

	if (*dispatcher || (*dispatcher = dispatcher_create(seat->cpu, error)))
		seat->server = dispatcher_add(*dispatcher, guest, seat->thread, error);
	if (!seat->server)
		rebalance(self, seat->cpu);
	return seat->server ? 0 : -1;
}

static uint64_t domains_open_to(const struct seating *seating, const struct guest *guest)
{
	uint64_t domains = 0;
	cpu_set_t both;

	for (size_t i = 0; i < seating->cache_count; i++) {
		CPU_AND(&both, &guest->allowed, &seating->caches[i].cpus);
		domains |= CPU_COUNT(&both) ? BIT(i) : 0;
	}
	return domains & (domains - 1) ? domains : 0;
}

int scheduler_seat(struct scheduler *self, struct resident *resident, uint32_t vcpu, const int *meters,
                   bool best_effort, struct vpmu_error *error)
{
	struct guest alone = resident->guest;
	struct seat *seat = malloc(sizeof *seat);

	if (!seat)
		return vpmu_fail(error, "no memory for a VCPU's account; free some");
	if (alone.is_attached) /* a new VCPU may have been taken for a device */
		scan_devices(self, resident, 0);
	*seat = (struct seat){ resident, vcpu, alone.threads[vcpu], .cpu = alone.cpus[vcpu],
		               .occupancy = -1 };
	if (!best_effort) {
		seat->reservation = alone.reservation;
		seat->floor_bytes = alone.floor_bytes;
	}
	if (take_charge(self, seat, meters, error)) {
		if (seat->ward)
			ward_remove(seat->ward);
		free(seat);
		return -1;
	}
	alone.vcpus = 1;
	alone.threads[0] = seat->thread;
	seat->migrant.domains =
		seat->cpu < 0 && !alone.keeps_affinity ? domains_open_to(&self->seating, &alone) : 0;
	resident->seats[vcpu] = self->seating.seats[self->seating.count++] = seat;
	if (seat->server) {
		rebalance(self, seat->cpu);
		resident->scan_gap_ns = resident->scan_due_ns = 0;
	}
	seat->id = ledger_add(self->ledger, &alone, meters);
	partition(self);
	return 0;
}

static void report(struct scheduler *self, const struct seat *seat)
{
	struct service service = seat->server ? server_service(seat->server) : (struct service){ 0 };

	service.throttled_cache_ns = seat->ward ? ward_throttled_ns(seat->ward) : 0;
	ledger_set_service(self->ledger, seat->id, &service);
}

void scheduler_unseat(struct scheduler *self, struct resident *resident, uint32_t vcpu)
{
	struct seating *seating = &self->seating;
	struct seat *seat = resident->seats[vcpu];
	size_t at = 0;

	while (seating->seats[at] != seat)
		at++;
	memmove(&seating->seats[at], &seating->seats[at + 1],
	        (--seating->count - at) * sizeof(struct seat *));
	resident->seats[vcpu] = NULL;
	report(self, seat);
	if (seat->ward)
		ward_remove(seat->ward);
	if (seat->server) {
		server_remove(seat->server);
		rebalance(self, seat->cpu);
	}
	if (seat->is_partitioned)
		partition_release(RESCTRL_ROOT, seat->thread);
	if (seat->floor_bytes)
		partition(self);
	ledger_retire(self->ledger, seat->id, 1);
	self->numbers[seat->id % NUMBERS] = (uint8_t)vcpu;
	free(seat);
}

void scheduler_dismiss(struct scheduler *self, struct resident *resident)
{
	for (uint32_t vcpu = 0; vcpu < MAX_GUEST_VCPUS; vcpu++)
		if (resident->seats[vcpu])
			scheduler_unseat(self, resident, vcpu);
	if (resident->guest.process)
		undo_restore(self->undo, resident->guest.process);
}

bool scheduler_is_busy(const struct scheduler *self)
{
	for (size_t i = 0; i < self->seating.count; i++)
		if (self->seating.seats[i]->server)
			return true;
	return ledger_is_busy(self->ledger);
}

void scheduler_report(struct scheduler *self)
{
	for (size_t i = 0; i < self->seating.count; i++)
		report(self, self->seating.seats[i]);
}

static void observe(struct seat *seat, const struct standing *standing, uint64_t elapsed_ns)
{
	int64_t references = MAX(standing->totals[METER_REFERENCES], 0);
	double bytes_a_second =
		(double)(references - seat->references) * LINE_BYTES * NS_PER_S / (double)elapsed_ns;
	double appetite = vpmu_appetite(standing->curve, bytes_a_second / (double)standing->cache_bytes);

	seat->references = references;
	if (references)
		seat->occupancy = standing->occupancy;
	/* A curve understates the need of a VCPU whose first lines the host filled for it, by clearing its
	 * pages. */
	int64_t least_bytes = MAX(appetite > 0 ? standing->occupancy : 0, (int64_t)seat->floor_bytes);

	seat->migrant.appetite = MAX(appetite, (double)least_bytes / (double)standing->cache_bytes);
	if (!seat->migrant.is_confined)
		seat->migrant.domain = standing->cache;
	if (seat->ward)
		ward_update(seat->ward, standing);
}

static void spread(struct scheduler *self)
{
	const struct seating *seating = &self->seating;
	struct vpmu_migrant *migrants[MAX_HOST_VCPUS];
	unsigned cpus[MAX_CACHES];

	for (size_t i = 0; i < seating->cache_count; i++)
		cpus[i] = (unsigned)CPU_COUNT(&seating->caches[i].cpus);
	for (size_t i = 0; i < seating->count; i++)
		migrants[i] = &seating->seats[i]->migrant;
	vpmu_spread(migrants, seating->count, cpus);
	for (size_t i = 0; i < seating->count; i++) {
		pid_t process = seating->seats[i]->resident->guest.process;

		if (migrants[i]->has_changed && !undo_save(self->undo, process, process))
			place_apply(seating, seating->seats[i]);
	}
}

/* Seats and standings are both in the order of their IDs. */
void scheduler_review(struct scheduler *self, const struct snapshot *snapshot)
{
	const struct standing *standing = snapshot->standings;

	for (size_t i = 0; i < self->seating.count; i++) {
		struct seat *seat = self->seating.seats[i];

		while (standing->id != seat->id)
			standing++;
		observe(seat, standing, MAX(snapshot->time_ns - self->reviewed_ns, 1));
		if (seat->server)
			leftovers_review(&self->leftovers[seat->cpu], &self->seating, seat->cpu,
			                 snapshot->time_ns);
		if (snapshot->time_ns >= seat->resident->scan_due_ns)
			scan_devices(self, seat->resident, snapshot->time_ns);
	}
	self->reviewed_ns = snapshot->time_ns;
	if (self->seating.cache_count > 1)
		spread(self);
}

void scheduler_number(const struct scheduler *self, struct snapshot *snapshot)
{
	size_t next = 0;

	for (size_t i = 0; i < snapshot->count; i++) {
		struct standing *standing = &snapshot->standings[i];

		if (next < self->seating.count && self->seating.seats[next]->id == standing->id)
			standing->vcpu = self->seating.seats[next++]->vcpu;
		else if (strcmp(standing->name, HOST_NAME) != 0)
			standing->vcpu = self->numbers[standing->id % NUMBERS];
	}
}
