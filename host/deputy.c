#include "host/deputy.h"

#include "base/io.h"
#include "host/row.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a deputy that may be stuck on its recording is waited for, once the guest should be gone. */
enum { GRACE_MS = 1000 };

#define GONE                                                                                                 \
	"the process that keeps the guest in the account, " MEMBER_THREAD ", has ended; see what killed it"

/*
 * The monitor sends its guest, and then notes. The deputy answers the first with a join_packet and the VCPUs'
 * miss meters, and sends another join_packet for each new accountant.
 */
struct deputy {
	struct member_config config;
	pid_t process;
	int line;
	size_t metered;
	pid_t threads[MAX_GUEST_VCPUS];
	int meters[MAX_PASSED_FDS];

	pthread_mutex_t lock;
	char all_notes[16 * NOTES_SIZE];
};

/* What the deputy's two threads share. */
struct post {
	const struct member_config *config;
	int line;
	_Atomic int account; /* the member's socket */
};

static bool take_note(struct member *member, int line)
{
	struct note note;

	if (recv(line, &note, sizeof note, 0) != sizeof note)
		return false;
	note.text[NOTES_SIZE - 1] = '\0';
	member_note(member, note.vcpu, note.text);
	return true;
}

static void keep_up(struct member *member, struct post *post)
{
	int line = post->line;
	struct join_packet news = { .accepted = true, .accountant = member_accountant(member) };

	post->account = member_socket(member);
	while (!member_wait(member, (int[]){ line, -1 }, UINT64_MAX) || take_note(member, line)) {
		post->account = member_socket(member);
		if (news.accountant == member_accountant(member))
			continue;
		news.accountant = member_accountant(member);
		send_with_fds(line, &news, sizeof news, NULL, 0);
	}
}

static bool records_to_a_reader(const struct member_config *config)
{
	struct stat file;

	return config->recording && stat(config->recording, &file) == 0 && !S_ISREG(file.st_mode);
}

static void await_line(int line, short events)
{
	while (poll(&(struct pollfd){ line, events, 0 }, 1, -1) <= 0)
		continue;
	poll(NULL, 0, GRACE_MS);
}

/* A recording that is a pipe can block for ever, and the guest's place must not outlast the guest. */
static void *watch_monitor(void *argument)
{
	struct post *post = argument;

	await_line(post->line, POLLRDHUP);
	if (records_to_a_reader(post->config) && shutdown(post->account, SHUT_RDWR) == 0)
		post->config->warn(
			"the guest has ended, and the rest of its --report is waiting for a reader; read it, or press Ctrl-C");
	await_line(post->line, 0);
	_exit(EXIT_FAILURE);
}

static void serve(const struct member_config *config, int line)
{
	static struct post post; /* the watcher outlives this call */
	struct join_packet answer = { 0 };
	int meters[MAX_GUEST_VCPUS];
	struct guest guest;
	size_t count = 0;
	pthread_t watcher;
	sigset_t all;

	sigfillset(&all); /* what is sent to the whole job is for the monitor to act on */
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, MEMBER_THREAD);
	post = (struct post){ config, line, -1 };
	if (config->recording)
		start_thread(&watcher, MEMBER_THREAD, watch_monitor, &post);
	if (recv(line, &guest, sizeof guest, 0) != sizeof guest)
		return;
	struct member *member = member_join(&guest, config, &answer.refusal);

	answer.accepted = member;
	answer.accountant = member ? member_accountant(member) : 0;
	while (member && count < guest.vcpus &&
	       (meters[count] = member_miss_meter(member, (uint32_t)count)) >= 0)
		count++;
	if (send_with_fds(line, &answer, sizeof answer, meters, count) == 0 && member)
		keep_up(member, &post);
	member_leave(member);
}

struct deputy *deputy_start(const struct member_config *config, struct vpmu_error *error)
{
	int ends[2] = { -1, -1 };
	pid_t process = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? -1 : fork();

	if (process == 0) {
		close(ends[0]);
		serve(config, ends[1]);
		_exit(EXIT_SUCCESS);
	}
	close_fd(&ends[1]);
	struct deputy *deputy = process < 0 ? NULL : malloc(sizeof *deputy);

	if (deputy) {
		*deputy = (struct deputy){ *config, process, ends[0], .lock = PTHREAD_MUTEX_INITIALIZER };
	} else {
		vpmu_fail(error, "cannot start cache accounting: %m; raise 'ulimit -n' or 'ulimit -u'");
		close_fd(&ends[0]);
	}
	return deputy;
}

/* Throttling uses ptrace, which Yama may otherwise allow only to our ancestors. */
static void trust(const struct join_packet *packet)
{
	prctl(PR_SET_PTRACER, packet->accountant);
}

/* The monitor's signals are blocked, so this looks for one now and then, and returns false if it came. */
static bool await_deputy(const struct deputy *deputy, short events, bool patient)
{
	sigset_t pending;

	while (poll(&(struct pollfd){ deputy->line, events, 0 }, 1, GRACE_MS) <= 0) {
		sigpending(&pending);
		if (!patient || sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
		    sigismember(&pending, SIGHUP))
			return false;
	}
	return true;
}

/* Meters that find no descriptor here are not lent, and the counts are as right without. */
int deputy_join(struct deputy *deputy, const struct guest *guest, struct vpmu_error *error)
{
	struct join_packet answer;

	memcpy(deputy->threads, guest->threads, sizeof deputy->threads);
	if (send_with_fds(deputy->line, guest, sizeof *guest, NULL, 0))
		return vpmu_fail(error, GONE);
	if (!await_deputy(deputy, POLLIN, true))
		return vpmu_fail(error, "interrupted while waiting for %s",
		                 deputy->config.recording
		                         ? "the --report file to open; see that it has a reader"
		                         : "the cache accountant; see whether it is stopped");
	if (receive_with_fds(deputy->line, &answer, sizeof answer, deputy->meters, &deputy->metered) !=
	    sizeof answer)
		return vpmu_fail(error, GONE);
	trust(&answer);
	*error = answer.refusal;
	return answer.accepted ? 0 : -1;
}

int deputy_line(const struct deputy *deputy)
{
	return deputy->line;
}

bool deputy_listen(struct deputy *deputy)
{
	struct join_packet news;
	bool alive = recv(deputy->line, &news, sizeof news, 0) == sizeof news;

	if (alive)
		trust(&news);
	else
		deputy->config.warn(
			"accounting, recording and reservations stop here, and the guest goes on: " GONE);
	return alive;
}

bool deputy_note(struct deputy *deputy, uint32_t vcpu, const char *word)
{
	struct note note = { .vcpu = vcpu };

	notes_merge(note.text, sizeof note.text, word);
	while (send_with_fds(deputy->line, &note, sizeof note, NULL, 0) && errno == EINTR)
		continue;
	pthread_mutex_lock(&deputy->lock);
	size_t known = strlen(deputy->all_notes);

	notes_merge(deputy->all_notes, sizeof deputy->all_notes, word);
	bool news = strlen(deputy->all_notes) > known;

	pthread_mutex_unlock(&deputy->lock);
	return news;
}

int deputy_lend(const struct deputy *deputy, pid_t thread, const struct vpmu_event *event)
{
	if (event->meaning == VPMU_LLC_MISSES && event->rings == (VPMU_USER | VPMU_KERNEL) &&
	    !event->modifiers)
		for (size_t vcpu = 0; vcpu < deputy->metered; vcpu++)
			if (deputy->threads[vcpu] == thread)
				return deputy->meters[vcpu];
	return -1;
}

void deputy_stop(struct deputy *deputy, bool patient)
{
	if (!deputy)
		return;
	shutdown(deputy->line, SHUT_WR);
	if (await_deputy(deputy, 0, patient || !records_to_a_reader(&deputy->config)))
		waitpid(deputy->process, NULL, 0);
	close(deputy->line);
	while (deputy->metered)
		close(deputy->meters[--deputy->metered]);
	free(deputy);
}
