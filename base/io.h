/* Descriptors and threads. Unless stated, a failure returns -1 with errno set. */
#ifndef BASE_IO_H
#define BASE_IO_H

#include "base/text_file.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Gets a thread out of a blocking call, KVM_RUN included. */
#define KICK_SIGNAL SIGUSR1
/* The most descriptors that one message can carry. */
#define MAX_PASSED_FDS 253

/* What to advise after a call has failed: more descriptors if errno says so, and otherwise the argument. */
const char *way_out(const char *otherwise);

/* Gives up with EINTR when the thread is kicked. */
int write_all(int fd, const void *data, size_t size);
/* Closes *fd if it is open, and sets it to -1. */
void close_fd(int *fd);
int write_text(const char *path, const char *text);
/* Makes the directories above a path. A failure shows when the path is used. */
void make_parents(const char *path, mode_t mode);
void make_mount_point(const char *path, bool directory);

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count);
/* fds has room for MAX_PASSED_FDS. Returns the size of the message; 0 when the peer has gone. */
ssize_t receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count);

/* Installs the kick's handler. From then on, a kick sets *flag in a thread that has called this with one. */
void catch_kicks(volatile unsigned char *flag);
/* Starts a thread with a small stack. */
int start_thread(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);
/* Joins a thread that has been told to end, kicking it out of whatever it waits for. */
void kick_and_join(pthread_t thread);

#endif
