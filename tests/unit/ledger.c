/*
 * The books of a made-up host. Its meters are pipes, and its resctrl tree follows the kernel's
 * Documentation/arch/x86/resctrl.rst: mkdir makes a group with its files, or fails when no ID is left.
 */
#include "tests/unit/support/unit.h"

#include "base/io.h"
#include "host/ledger.h"
#include "host/row.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CACHES = 2, BYTES = 4 << 20, LINES = BYTES / LINE_BYTES, VCPUS = 3, FIRST_THREAD = 5000001 };

static const unsigned cache_ids[CACHES] = { 0, 8 };
static int free_ids;
static struct snapshot snapshot;
static const struct standing *const vcpus = snapshot.standings + CACHES;
static struct {
	int fd;
	struct tally total;
} meters[VCPUS][METER_KINDS];

static void put(const char *directory, const char *name, const char *text)
{
	char path[512];

	snprintf(path, sizeof path, "%s/%s", directory, name);
	make_parents(path, 0755);
	FILE *file = fopen(path, "w");

	fputs(text, file);
	fclose(file);
}

int mkdir(const char *path, mode_t mode)
{
	const char *name = strstr(path, "mon_groups/");
	bool is_group = name && !strchr(name + strlen("mon_groups/"), '/') && access(path, F_OK);

	if (is_group && !free_ids) {
		errno = ENOSPC;
		return -1;
	}
	if (mkdirat(AT_FDCWD, path, mode))
		return -1;
	if (is_group) {
		free_ids--;
		put(path, "tasks", "");
		put(path, "mon_data/mon_L3_00/llc_occupancy", "0\n");
		put(path, "mon_data/mon_L3_08/llc_occupancy", "0\n");
	}
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)place;
	return unlinkat(AT_FDCWD, path, kind == FTW_DP ? AT_REMOVEDIR : 0);
}

int rmdir(const char *path)
{
	free_ids++;
	return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void mount_resctrl(int ids, const char *features)
{
	free_ids = ids;
	put("resctrl", "info/L3_MON/mon_features", features);
	assert_int_equal(mkdir("resctrl/mon_groups", 0755), 0);
}

static size_t count_groups(void)
{
	glob_t found = { 0 };

	glob("resctrl/mon_groups/*", 0, NULL, &found);
	size_t count = found.gl_pathc;

	globfree(&found);
	return count;
}

static const char *group_of(int vcpu)
{
	static char path[64];

	snprintf(path, sizeof path, "resctrl/mon_groups/vpmu-%u-%d", geteuid(), FIRST_THREAD + vcpu);
	return path;
}

/* Its VCPUs' threads do not exist, so they stay in the first cache. */
static struct ledger *open_books(void)
{
	static struct machine machine = { .host = { .family = VPMU_FAMILY_ZEN, .signature = 0xa00f11 },
		                          .cache_count = CACHES,
		                          .resctrl = "resctrl" };
	struct guest guest = { .name = "guest", .vcpus = VCPUS };
	int readers[VCPUS * METER_KINDS], ends[2];

	for (int i = 0; i < CACHES; i++)
		machine.caches[i] = (struct cache){ .bytes = BYTES, .id = cache_ids[i] };
	for (int i = 0; i < VCPUS * METER_KINDS; i++) {
		assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
		readers[i] = ends[0];
		meters[i / METER_KINDS][i % METER_KINDS].fd = ends[1];
		guest.threads[i / METER_KINDS] = FIRST_THREAD + i / METER_KINDS;
	}
	struct ledger *ledger = ledger_create_for(&machine);

	assert_int_equal(ledger_add(ledger, &guest, readers), CACHES);
	return ledger;
}

/* A millisecond's count, of which `running` nanoseconds had a counter. */
static void tick(int vcpu, enum meter_kind kind, uint64_t count, uint64_t running)
{
	struct tally *total = &meters[vcpu][kind].total;

	tally_add(total, (struct tally){ count, NS_PER_MS, running });
	assert_int_equal(write_all(meters[vcpu][kind].fd, total, sizeof *total), 0);
}

static void run(int vcpu, uint64_t references, uint64_t misses)
{
	tick(vcpu, METER_REFERENCES, references, NS_PER_MS);
	tick(vcpu, METER_MISSES, misses, NS_PER_MS);
}

static void update(struct ledger *ledger)
{
	ledger_update(ledger);
	ledger_snapshot(ledger, 0, &snapshot);
}

/* The ledger reads resctrl no more often than this. */
static void measure(struct ledger *ledger)
{
	usleep(11000);
	update(ledger);
}

static int append_source(void *sources, const struct row *row, struct vpmu_error *error)
{
	(void)error;
	if (strcmp(row->vm, HOST_NAME) != 0)
		sprintf(strchr(sources, 0), "%s ", row->source);
	return 0;
}

/* The snapshot waits in the socket, as the accountant's answer would. */
static void assert_sources(const char *expected)
{
	static struct sampler sampler;
	struct vpmu_error error;
	char sources[VCPUS * SOURCE_SIZE + 1] = "";
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	assert_int_equal(write_all(ends[0], &snapshot, offsetof(struct snapshot, standings[CACHES + VCPUS])),
	                 0);
	assert_int_equal(sampler_totals(&sampler, ends[1], append_source, sources, &error), 0);
	assert_string_equal(sources, expected);
}

static void hardware_s_figure_is_used_while_ids_last(void **state)
{
	char tasks[PATH_MAX], text[32];

	(void)state;
	mount_resctrl(2, "llc_occupancy\nmbm_total_bytes\n");
	struct ledger *ledger = open_books();

	snprintf(tasks, sizeof tasks, "%s/tasks", group_of(1));
	assert_int_equal(strtol(read_text(tasks, text, sizeof text), NULL, 10), FIRST_THREAD + 1);
	put(group_of(0), "mon_data/mon_L3_00/llc_occupancy", "3145728\n");
	put(group_of(0), "mon_data/mon_L3_08/llc_occupancy", "65536\n");
	run(2, 10 * LINES, 10 * LINES);
	measure(ledger);
	assert_sources("resctrl resctrl estimate:lru ");
	assert_int_equal(vcpus[0].occupancy, 3145728 + 65536);
	assert_int_equal(vcpus[1].occupancy, 0);
	assert_in_range(vcpus[2].occupancy, 0.99 * MIB, MIB);

	put(group_of(0), "mon_data/mon_L3_08/llc_occupancy", "Unavailable\n");
	measure(ledger);
	assert_false(vcpus[0].is_measured);
	assert_in_range(vcpus[0].occupancy, 3145728, 3145728 + 65536); /* the estimate goes on from there */

	ledger_retire(ledger, CACHES, 1);
	assert_int_equal(count_groups(), 1);
	ledger_destroy(ledger);
	assert_int_equal(count_groups(), 0);
}

/* Removing a control group removes the monitoring groups under it. */
static void a_vcpu_that_changes_control_group_is_watched_anew(void **state)
{
	(void)state;
	mount_resctrl(VCPUS, "llc_occupancy\n");
	struct ledger *ledger = open_books();

	assert_int_equal(rmdir(group_of(1)), 0);
	run(1, LINES, LINES);
	measure(ledger);
	assert_sources("resctrl estimate:lru resctrl ");
	ledger_rewatch(ledger, CACHES + 1);
	measure(ledger);
	assert_sources("resctrl resctrl resctrl ");
	ledger_destroy(ledger);
}

static void only_our_own_stale_groups_are_swept(void **state)
{
	(void)state;
	mount_resctrl(2, "llc_occupancy\n");
	assert_int_equal(mkdir(group_of(99), 0755), 0);
	assert_int_equal(mkdir("resctrl/mon_groups/libvirt", 0755), 0);
	ledger_destroy(open_books());
	assert_int_equal(count_groups(), 1);
	assert_int_equal(access("resctrl/mon_groups/libvirt", F_OK), 0);
}

static void bandwidth_monitoring_alone_takes_no_id(void **state)
{
	(void)state;
	mount_resctrl(2, "mbm_total_bytes\n");
	struct ledger *ledger = open_books();

	assert_int_equal(count_groups(), 0);
	ledger_destroy(ledger);
}

static void a_loop_keeps_its_lines_when_its_references_go_uncounted(void **state)
{
	struct ledger *ledger = open_books();

	(void)state;
	run(0, LINES / 4, LINES / 4);
	update(ledger);
	for (int i = 0; i < 200; i++) {
		tick(0, METER_REFERENCES, i < 5 ? 250000 : 0, i < 5 ? NS_PER_MS : 0);
		tick(0, METER_MISSES, 0, NS_PER_MS);
		run(1, 10000, 10000);
		update(ledger);
	}
	assert_in_range(vcpus[0].occupancy, 0.2 * BYTES, 0.26 * BYTES);
	assert_in_range(vcpus[1].occupancy, 0.74 * BYTES, 0.8 * BYTES);
	assert_float_equal(MAX(vcpus[1].curve[11], vcpus[1].curve[12]), 1, 1e-6);
	assert_int_equal(snapshot.standings[1].evicted, 0);
	ledger_destroy(ledger);
}

static void scaled_totals_never_fall(void **state)
{
	struct ledger *ledger = open_books();

	(void)state;
	tick(0, METER_INSTRUCTIONS, 1000, NS_PER_MS / 10);
	update(ledger);
	assert_int_equal(vcpus[0].totals[METER_INSTRUCTIONS], 10000);
	tick(0, METER_INSTRUCTIONS, 10, NS_PER_MS);
	update(ledger);
	assert_int_equal(vcpus[0].totals[METER_INSTRUCTIONS], 10000);
	ledger_destroy(ledger);
}

UNIT_MAIN(cmocka_unit_test(hardware_s_figure_is_used_while_ids_last),
          cmocka_unit_test(a_vcpu_that_changes_control_group_is_watched_anew),
          cmocka_unit_test(only_our_own_stale_groups_are_swept),
          cmocka_unit_test(bandwidth_monitoring_alone_takes_no_id),
          cmocka_unit_test(a_loop_keeps_its_lines_when_its_references_go_uncounted),
          cmocka_unit_test(scaled_totals_never_fall))
