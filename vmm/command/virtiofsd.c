#include "vmm/command/virtiofsd.h"

#include "base/io.h"
#include "base/macros.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LISTENER_FD = 3 };
/* It holds one for each file that the guest has looked at. With fewer, the command may not even start. */
enum { LEAST_FDS = 256 };

struct virtiofsd {
	pid_t pid;
	int socket;
	int log; /* a pipe that nobody drains, so what does not fit is dropped */
};

const char *virtiofsd_find(struct vpmu_error *error)
{
	static const char *const places[] = { "/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd",
		                              "/usr/lib/virtiofsd" };

	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (access(places[i], X_OK) == 0)
			return places[i];
	vpmu_fail(error,
	          "virtiofsd is missing, and a command needs it for its files; install the package virtiofsd "
	          "(qemu-system-common in Debian 12)");
	return NULL;
}

/*
 * virtiofsd wants a listening socket, and accepts once. With no backlog only one connection can wait, so if
 * ours goes through without blocking, nobody else got in first.
 */
static int connect_first(int *listener)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof address;
	int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	*listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (client < 0 || *listener < 0 ||
	    bind(*listener, (struct sockaddr *)&address, sizeof address.sun_family) || listen(*listener, 0) ||
	    getsockname(*listener, (struct sockaddr *)&address, &size) ||
	    connect(client, (struct sockaddr *)&address, size) || fcntl(client, F_SETFL, 0))
		close_fd(&client);
	return client;
}

/*
 * QEMU's virtiofsd expects to be the real root, and ends unless it can drop root's groups. Any other user
 * must keep theirs, kvm among them, and the guest is meant to have that user's rights. So there the call does
 * nothing.
 */
static void drop_or_keep_groups(void)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setgroups, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (setgroups(0, NULL))
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ COUNT_OF(program), program });
}

static _Noreturn void become_virtiofsd(const char *program, const struct share *share, bool cached,
                                       int listener, int log)
{
	struct vpmu_error error;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid(); /* Ctrl-C is for the command, which may still have files to write */
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	dup2(listener, LISTENER_FD);
	fcntl(LISTENER_FD, F_SETFD, 0);
	closefrom(LISTENER_FD + 1);
	if (share_enter(share, &error) == 0) {
		drop_or_keep_groups();
		execl(program, program, "--fd=3", "--rlimit-nofile=0", "-o", "source=" SHARE_ROOT, "-o",
		      "log_level=err", "-o", cached ? "cache=always" : "cache=auto", "-o",
		      "announce_submounts", "-o", "modcaps=-mknod:-setfcap", NULL);
		vpmu_fail(&error, "cannot run %s: %m", program);
	}
	dprintf(STDERR_FILENO, "%s\n", error.text);
	_exit(EXIT_FAILURE);
}

static int check_descriptors(struct vpmu_error *error)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= LEAST_FDS)
		return 0;
	return vpmu_fail(
		error,
		"a command's files take at least %d descriptors, and the limit is %lu; raise 'ulimit -n'",
		LEAST_FDS, limit.rlim_cur);
}

struct virtiofsd *virtiofsd_start(const struct share *share, bool cached, struct vpmu_error *error)
{
	const char *program = check_descriptors(error) ? NULL : virtiofsd_find(error);
	struct virtiofsd *server = program ? malloc(sizeof *server) : NULL;
	int listener = -1, log[2] = { -1, -1 };

	if (!program)
		return NULL;
	if (server) {
		server->socket = connect_first(&listener);
		server->pid = server->socket < 0 || pipe2(log, O_CLOEXEC | O_NONBLOCK) ? -1 : fork();
		server->log = log[0];
		if (server->pid == 0)
			become_virtiofsd(program, share, cached, listener, log[1]);
		close_fd(&listener);
		close_fd(&log[1]);
	}
	if (server && server->pid > 0)
		return server;
	vpmu_fail(error, "cannot start virtiofsd: %m; raise 'ulimit -n' or 'ulimit -u'");
	virtiofsd_stop(server);
	return NULL;
}

pid_t virtiofsd_process(const struct virtiofsd *server)
{
	return server ? server->pid : 0;
}

int virtiofsd_socket(const struct virtiofsd *server)
{
	return server->socket;
}

int virtiofsd_explain(const struct virtiofsd *server, struct vpmu_error *error)
{
	char words[300] = { 0 };

	if (read(server->log, words, sizeof words - 1) <= 0)
		return vpmu_fail(
			error, "virtiofsd ended without a word, so the guest has lost its files; see whether "
			       "something killed it, and run the command again");
	words[strcspn(words, "\n")] = '\0';
	return vpmu_fail(error, "virtiofsd failed, so the guest has no files: %s", words);
}

void virtiofsd_stop(struct virtiofsd *server)
{
	if (!server)
		return;
	close_fd(&server->socket);
	if (server->pid > 0) {
		kill(-server->pid, SIGKILL); /* it forks, to enter its sandbox */
		kill(server->pid, SIGKILL);
		waitpid(server->pid, NULL, 0);
	}
	close_fd(&server->log);
	free(server);
}
