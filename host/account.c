#include "host/account.h"

#include "base/io.h"
#include "host/accountant.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 20 };

bool account_peer_is_us(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof peer;

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* The child leaves a process of its own behind, and ends at once. */
static int spawn_accountant(int listener)
{
	static char program[] = "vpmu", command[] = ACCOUNTANT_COMMAND;
	static char bind_now[] =
		"LD_BIND_NOW=1"; /* its real-time threads must not wait for the dynamic linker */
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	pid_t child;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, listener, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	int failure = posix_spawn(&child, "/proc/self/exe", &actions, &attributes,
	                          (char *[]){ program, command, NULL }, (char *[]){ bind_now, NULL });

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (!failure)
		waitpid(child, NULL, 0);
	errno = failure;
	return failure ? -1 : 0;
}

/* An abstract name leaves no file behind. Returns the size of the address. */
static socklen_t make_address(struct sockaddr_un *address, const char *name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "vpmu/%s", name);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int account_claim(const char *name)
{
	struct sockaddr_un address;
	socklen_t size = make_address(&address, name);
	int claim = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (claim >= 0 && bind(claim, (struct sockaddr *)&address, size))
		close_fd(&claim);
	return claim;
}

/* Claiming the name elects the one command that starts the accountant. */
int account_connect(bool start, struct vpmu_error *error)
{
	struct sockaddr_un address;
	char name[64];

	snprintf(name, sizeof name, "%d.%zu.%zu/%u", PROTOCOL_VERSION, sizeof(struct request_packet),
	         sizeof(struct standing), geteuid());
	socklen_t size = make_address(&address, name);
	int client = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int listener = start ? account_claim(name) : -1;
	bool elected = listener >= 0 && listen(listener, SOMAXCONN) == 0;
	struct timeval patience = { .tv_sec = ANSWER_SECONDS };
	int result = client;

	setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	if (client < 0 || connect(client, (struct sockaddr *)&address, size) ||
	    (elected && spawn_accountant(listener))) {
		result = errno == ECONNREFUSED ? ACCOUNT_GONE : -1;
		vpmu_fail(
			error,
			"cannot reach the cache accountant: %m; raise 'ulimit -n' or 'ulimit -u', and try again");
	} else if (!account_peer_is_us(client)) {
		result = vpmu_fail(error,
		                   "another user holds the accountant's socket, @%s; find their process with "
		                   "'ss -xlp' and have it stopped",
		                   address.sun_path + 1);
	}
	close_fd(&listener);
	if (result < 0)
		close_fd(&client);
	return result;
}

static int ask(int socket, const struct request_packet *request, const int *fds, size_t count, void *answer,
               size_t size, struct vpmu_error *error)
{
	ssize_t received = send_with_fds(socket, request, sizeof *request, fds, count);

	while (received == 0 && (received = recv(socket, answer, size, 0)) < 0 && errno == EINTR)
		received = 0;
	if (received > 0)
		return 0;
	if (received < 0 && errno == EAGAIN)
		return vpmu_fail(
			error,
			"the cache accountant has not answered for %d s; kill 'vpmu accountant', and its "
			"guests will start another",
			ANSWER_SECONDS);
	vpmu_fail(error,
	          "the cache accountant keeps ending; see whether the host is out of memory or descriptors");
	return ACCOUNT_GONE;
}

int account_join(int socket, const struct guest *guest, const int *meters, size_t count, pid_t *accountant,
                 struct vpmu_error *error)
{
	struct request_packet request = { .kind = REQUEST_JOIN, .guest = *guest };
	struct join_packet answer;
	int result = ask(socket, &request, meters, count, &answer, sizeof answer, error);

	if (result)
		return result;
	*error = answer.refusal;
	*accountant = answer.accountant;
	return answer.accepted ? 0 : -1;
}

void account_leave(int socket)
{
	char nothing;

	shutdown(socket, SHUT_WR);
	while (recv(socket, &nothing, 1, 0) < 0 && errno == EINTR)
		continue;
}

void account_note(int socket, uint32_t vcpu, const char *notes)
{
	struct request_packet request;

	memset(&request, 0, sizeof request);
	request.kind = REQUEST_NOTE;
	request.note.vcpu = vcpu;
	snprintf(request.note.text, sizeof request.note.text, "%s", notes);
	send_with_fds(socket, &request, sizeof request, NULL, 0);
}

int account_sample(int socket, struct snapshot *snapshot, struct vpmu_error *error)
{
	return ask(socket, &(struct request_packet){ .kind = REQUEST_SAMPLE }, NULL, 0, snapshot,
	           sizeof *snapshot, error);
}
