#include "base/io.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

const char *way_out(const char *otherwise)
{
	return errno == EMFILE ? "raise 'ulimit -n'" : otherwise;
}

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno != EAGAIN || poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1) < 0)
			return -1;
	}
	return 0;
}

void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	int result = fd < 0 ? -1 : write_all(fd, text, strlen(text));

	close_fd(&fd);
	return result;
}

void make_parents(const char *path, mode_t mode)
{
	char copy[PATH_MAX] = { 0 };

	strncpy(copy, path, sizeof copy - 1);
	for (char *slash = copy + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(copy, mode);
	}
}

void make_mount_point(const char *path, bool directory)
{
	make_parents(path, 0755);
	if (directory)
		mkdir(path, 0755);
	else
		mknod(path, S_IFREG, 0);
}

union fd_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count)
{
	union fd_message control = { .space = { 0 } };
	struct iovec bytes = { (void *)(uintptr_t)data, size };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };

	if (count) {
		control.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof *fds);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)size ? 0 : -1;
}

ssize_t receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count)
{
	union fd_message control;
	struct iovec bytes = { data, size };
	struct msghdr message = {
		.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
	};
	ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

	*count = 0;
	if (length > 0 && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS) {
		*count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof *fds;
		memcpy(fds, CMSG_DATA(&control.header), *count * sizeof *fds);
	}
	return length;
}

/* A signal handler has no other way to find its thread's state. */
static _Thread_local volatile unsigned char *kicked;

static void on_kick(int signal)
{
	(void)signal;
	if (kicked)
		*kicked = 1;
}

void catch_kicks(volatile unsigned char *flag)
{
	sigset_t kick;

	kicked = flag;
	sigaction(KICK_SIGNAL, &(struct sigaction){ .sa_handler = on_kick }, NULL);
	sigemptyset(&kick);
	sigaddset(&kick, KICK_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &kick, NULL);
}

int start_thread(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;

	catch_kicks(NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 512 * KIB);
	int failure = pthread_create(thread, &attributes, body, argument);

	pthread_attr_destroy(&attributes);
	if (failure) {
		*thread = 0;
		errno = failure;
		return -1;
	}
	pthread_setname_np(*thread, name);
	return 0;
}

/* A kick that lands just before the thread blocks is lost, so it is repeated. */
void kick_and_join(pthread_t thread)
{
	struct timespec deadline;

	do {
		pthread_kill(thread, KICK_SIGNAL);
		deadline = ns_to_timespec(clock_ns(CLOCK_REALTIME) + 10 * NS_PER_MS);
	} while (pthread_timedjoin_np(thread, NULL, &deadline) == ETIMEDOUT); /* TSan knows no clockjoin */
}
