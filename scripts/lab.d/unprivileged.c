/* Preloaded into the lab's virtiofsd for a user who is not root, since QEMU's expects to be the real root. */
#include <linux/fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* It ends unless it can drop its groups, which a user namespace has to keep. */
int setgroups(size_t count, const gid_t *groups)
{
	(void)count, (void)groups;
	return 0;
}

/* The lab's overlay asks for O_NOATIME, which only a file's owner may have. */
int openat64(int directory, const char *path, int flags, mode_t mode)
{
	return (int)syscall(SYS_openat, directory, path, flags & ~O_NOATIME, mode);
}

/* The C library's name for the same call without a mode. */
int __openat64_2(int directory, const char *path, int flags)
{
	return openat64(directory, path, flags, 0);
}
