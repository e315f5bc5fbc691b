#include "host/member.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"
#include "host/recording.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* An accountant that is just leaving can take a connection with it. */
enum { JOIN_TRIES = 50 };

struct member {
	struct guest guest;
	struct member_config config;
	int meters[MAX_GUEST_VCPUS][METER_KINDS];
	uint64_t metered; /* a bit for each VCPU that has them */
	int socket, wake, recording;
	off_t recorded; /* bytes of whole rows */
	struct sampler *sampler;
	pthread_t thread;
	atomic_bool leaving;

	pthread_mutex_t lock;
	pid_t plugged[MAX_GUEST_VCPUS];
	uint64_t unsent; /* VCPUs whose notes have changed */
	char notes[MAX_GUEST_VCPUS][NOTES_SIZE], all_notes[16 * NOTES_SIZE];
};

static int introduce(struct member *member, uint64_t vcpus, struct vpmu_error *error)
{
	int meters[MAX_GUEST_VCPUS * METER_KINDS];
	size_t count = 0;

	FOR_EACH_BIT(vcpu, vcpus & member->metered)
		for (int kind = 0; kind < METER_KINDS; kind++)
			meters[count++] = member->meters[vcpu][kind];
	return account_join(member->socket, &member->guest, meters, count, error);
}

static void close_meters(struct member *member, uint64_t vcpus)
{
	FOR_EACH_BIT(vcpu, vcpus & member->metered)
		for (int kind = 0; kind < METER_KINDS; kind++)
			close(member->meters[vcpu][kind]);
	member->metered &= ~vcpus;
}

static int open_meters(struct member *member, uint64_t vcpus, struct vpmu_error *error)
{
	FOR_EACH_BIT(vcpu, member->config.host->codes[VPMU_LLC_MISSES] ? vcpus : 0) {
		if (!member->guest.threads[vcpu])
			continue;
		/* KVM has promised an attached guest every counter. One taken for a moment is lost to it for
		 * good. */
		if (meters_open(member->config.host, member->guest.threads[vcpu], !member->guest.is_attached,
		                member->meters[vcpu], error))
			return -1;
		member->metered |= BIT(vcpu);
	}
	return 0;
}

static int join(struct member *member, struct vpmu_error *error)
{
	int result = ACCOUNT_GONE;

	for (unsigned try = 0; try < JOIN_TRIES && result == ACCOUNT_GONE; try++) {
		usleep(try * 100);
		close_fd(&member->socket);
		member->socket = result = account_connect(true, error);
		if (result >= 0)
			result = introduce(member, UINT64_MAX, error);
	}
	if (result)
		close_fd(&member->socket);
	return result ? -1 : 0;
}

static void send_notes(struct member *member)
{
	char notes[MAX_GUEST_VCPUS][NOTES_SIZE];

	pthread_mutex_lock(&member->lock);
	uint64_t unsent = member->unsent;

	member->unsent = 0;
	FOR_EACH_BIT(vcpu, unsent)
		memcpy(notes[vcpu], member->notes[vcpu], NOTES_SIZE);
	pthread_mutex_unlock(&member->lock);
	FOR_EACH_BIT(vcpu, unsent)
		account_note(member->socket, (uint32_t)vcpu, notes[vcpu]);
}

static void give_up(struct member *member, const char *what, struct vpmu_error *error)
{
	vpmu_fail(error, "%s stops here, and the guest goes on: %s", what, error->text);
	member->config.warn(error->text);
	close_fd(&member->recording);
}

static void rejoin(struct member *member)
{
	struct vpmu_error error;

	if (join(member, &error)) {
		give_up(member, "cache accounting", &error);
		return;
	}
	if (member->sampler)
		sampler_restart(member->sampler);
	pthread_mutex_lock(&member->lock);
	member->unsent = UINT64_MAX >> (64 - member->guest.vcpus);
	pthread_mutex_unlock(&member->lock);
}

static void follow_plugs(struct member *member)
{
	struct guest *guest = &member->guest;
	struct vpmu_error error;
	uint64_t changed = 0;

	pthread_mutex_lock(&member->lock);
	for (uint32_t vcpu = 0; vcpu < MAX_GUEST_VCPUS; vcpu++) {
		changed |= guest->threads[vcpu] != member->plugged[vcpu] ? BIT(vcpu) : 0;
		guest->threads[vcpu] = member->plugged[vcpu];
		guest->vcpus = guest->threads[vcpu] ? MAX(guest->vcpus, vcpu + 1) : guest->vcpus;
	}
	pthread_mutex_unlock(&member->lock);
	if (!changed || member->socket < 0)
		return;
	close_meters(member, changed);
	int result = open_meters(member, changed, &error) ? -1 : introduce(member, changed, &error);

	if (result == -1) {
		close_fd(&member->socket);
		give_up(member, "cache accounting", &error);
	} else if (!result && *error.text) {
		vpmu_fail(&error, "warning: a new VCPU runs as best effort: %s", error.text);
		member->config.warn(error.text);
	}
}

static int write_row(void *file, const struct row *row, struct vpmu_error *error)
{
	(void)error;
	recording_write_row(file, row, row_misses_per(row, row->instructions),
	                    row_misses_per(row, row->references));
	return 0;
}

/* Each interval is one write, and a failed one is taken back, so the file always ends with a whole row. */
static int record(struct member *member, struct vpmu_error *error)
{
	char *text = NULL;
	size_t size = 0;
	FILE *file = open_memstream(&text, &size);

	if (!file)
		return vpmu_fail(error, "no memory for the recording; free some");
	if (!member->recorded)
		recording_write_header(file);
	int result = sampler_advance(member->sampler, member->socket, write_row, file, error);

	if (fclose(file) || write_all(member->recording, text, size)) {
		result = vpmu_fail(error, "cannot write %s: %m; make room, or record somewhere else",
		                   member->config.recording);
		if (ftruncate(member->recording, member->recorded))
			size = 0; /* a pipe or a device */
	}
	member->recorded += (off_t)size;
	free(text);
	return result == ACCOUNT_GONE ? 0 : result;
}

static void *keep_up(void *argument)
{
	struct member *member = argument;
	uint64_t interval = member->config.interval_ns, due = clock_ns(CLOCK_MONOTONIC) + interval;
	struct vpmu_error error;
	eventfd_t ignored;

	for (bool leaving = false; !leaving;) {
		struct pollfd fds[] = { { member->socket, POLLIN, 0 }, { member->wake, POLLIN, 0 } };
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		struct timespec wait = ns_to_timespec(due > now ? due - now : 0);

		ppoll(fds, COUNT_OF(fds), member->recording >= 0 ? &wait : NULL, NULL);
		eventfd_read(member->wake, &ignored);
		leaving = atomic_load(&member->leaving);
		if (fds[0].revents) /* the accountant never speaks first */
			rejoin(member);
		follow_plugs(member);
		send_notes(member);
		now = clock_ns(CLOCK_MONOTONIC);
		if (member->recording >= 0 && (leaving || now >= due)) {
			due += roundup(MAX(now, due) - due + 1, interval);
			if (record(member, &error))
				give_up(member, "the recording", &error);
		}
	}
	return NULL;
}

static int start_recording(struct member *member, struct vpmu_error *error)
{
	const char *path = member->config.recording;

	if (!path)
		return 0;
	member->sampler = calloc(1, sizeof *member->sampler);
	member->recording = member->sampler ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
	if (member->recording < 0)
		return vpmu_fail(error, "--report %s: %m; give a file that can be written", path);
	return record(member, error);
}

static int start_keeping_up(struct member *member, struct vpmu_error *error)
{
	member->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (member->wake < 0 || start_thread(&member->thread, MEMBER_THREAD, keep_up, member))
		return vpmu_fail(error,
		                 "cannot start cache accounting: %m; raise 'ulimit -n' or 'ulimit -u'");
	return 0;
}

struct member *member_join(const struct guest *guest, const struct member_config *config,
                           struct vpmu_error *error)
{
	struct member *member = calloc(1, sizeof *member);

	if (!member) {
		vpmu_fail(error, "no memory for cache accounting; free some");
		return NULL;
	}
	member->guest = *guest;
	member->config = *config;
	memcpy(member->plugged, guest->threads, sizeof member->plugged);
	member->socket = member->wake = member->recording = -1;
	pthread_mutex_init(&member->lock, NULL);
	if (open_meters(member, UINT64_MAX, error) || join(member, error) || start_recording(member, error) ||
	    start_keeping_up(member, error)) {
		member_leave(member);
		return NULL;
	}
	return member;
}

void member_replug(struct member *member, const pid_t threads[MAX_GUEST_VCPUS])
{
	pthread_mutex_lock(&member->lock);
	memcpy(member->plugged, threads, sizeof member->plugged);
	pthread_mutex_unlock(&member->lock);
	eventfd_write(member->wake, 1);
}

bool member_note(struct member *member, uint32_t vcpu, const char *word)
{
	pthread_mutex_lock(&member->lock);
	size_t known = strlen(member->all_notes);

	notes_merge(member->all_notes, sizeof member->all_notes, word);
	bool news = strlen(member->all_notes) > known;

	notes_merge(member->notes[vcpu], NOTES_SIZE, word);
	member->unsent |= BIT(vcpu);
	pthread_mutex_unlock(&member->lock);
	eventfd_write(member->wake, 1);
	return news;
}

void member_leave(struct member *member)
{
	if (!member)
		return;
	if (member->thread) {
		atomic_store(&member->leaving, true);
		eventfd_write(member->wake, 1);
		pthread_join(member->thread, NULL);
	}
	if (member->socket >= 0)
		account_leave(member->socket);
	close_fd(&member->socket);
	close_fd(&member->wake);
	close_fd(&member->recording);
	close_meters(member, UINT64_MAX);
	free(member->sampler);
	free(member);
}

int member_lend(const struct member *member, pid_t thread, const struct vpmu_event *event)
{
	if (event->meaning == VPMU_LLC_MISSES && event->rings == (VPMU_USER | VPMU_KERNEL) &&
	    !event->modifiers)
		FOR_EACH_BIT(vcpu, member->metered)
			if (member->guest.threads[vcpu] == thread)
				return member->meters[vcpu][METER_MISSES];
	return -1;
}
