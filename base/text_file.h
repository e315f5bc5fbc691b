/* The kernel's small files. Header only, so that libvpmu can use it too. */
#ifndef BASE_TEXT_FILE_H
#define BASE_TEXT_FILE_H

#include <fcntl.h>
#include <unistd.h>

/* Reads the start of one into a string, which is empty on failure. Returns it. */
static inline char *read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		close(fd);
	return text;
}

#endif
