/* The terminal on standard input, if there is one. */
#ifndef VMM_TERMINAL_H
#define VMM_TERMINAL_H

#include <stdbool.h>
#include <termios.h>

struct terminal {
	bool wants_raw; /* to pass every key through but Ctrl-C, which stays a signal */
	bool changed;
	struct termios saved;
};

/* False for a background job, which would be stopped if it read its terminal. */
bool terminal_may_read(void);
/* Whether a person is at both standard input and standard output. */
bool terminal_is_interactive(void);
/* Call it in the foreground, and again on each return there, since a shell sets the terminal in between. */
void terminal_take(struct terminal *terminal);
void terminal_restore(const struct terminal *terminal);

#endif
