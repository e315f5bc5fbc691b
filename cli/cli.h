/* The subcommands, and what they share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <getopt.h>
#include <stdbool.h>
#include <vpmu/error.h>

struct command {
	const char *name;
	const char *purpose; /* NULL hides it */
	const char *help;
	/* argv[0] is the subcommand. Returns the exit status, or -1 with the error filled in. */
	int (*run)(int argc, char **argv, struct vpmu_error *error);
	int failure_status;
};

extern const struct command run_command, report_command, events_command, doctor_command, accountant_command;
extern const struct command replay_command, top_command, serve_command, attach_command;

/* Prints one line on standard error. */
void say(const char *text);

enum { OPTIONS_END = -1, OPTIONS_BAD = -2 };

/*
 * Returns the next option's `val`, with its value in optarg, or one of the two above. With stop_early, the
 * first argument that is not an option ends them.
 */
int next_option(int argc, char **argv, const struct option *options, bool stop_early,
                struct vpmu_error *error);

#endif
