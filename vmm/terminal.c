#include "vmm/terminal.h"

#include <unistd.h>

bool terminal_may_read(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground < 0 || foreground == getpgrp();
}

bool terminal_is_interactive(void)
{
	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && terminal_may_read();
}

void terminal_take(struct terminal *terminal)
{
	if (!terminal->wants_raw || (!terminal->changed && tcgetattr(STDIN_FILENO, &terminal->saved)))
		return;
	struct termios raw = terminal->saved;

	cfmakeraw(&raw);
	raw.c_oflag =
		terminal->saved.c_oflag; /* bare-metal guests, and our own warnings, end lines with \n */
	raw.c_lflag |= ISIG;
	raw.c_cc[VQUIT] = raw.c_cc[VSUSP] = _POSIX_VDISABLE;
	terminal->changed = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void terminal_restore(const struct terminal *terminal)
{
	if (terminal->changed && terminal_may_read())
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
}
