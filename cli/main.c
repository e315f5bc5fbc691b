#include "cli/cli.h"

#include "base/macros.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Only a subcommand's parser can tell its own --help from a guest command's, and this is how it says so. */
#define WANTS_HELP "--help"

static const struct command *const commands[] = { &run_command,    &report_command, &top_command,
	                                          &attach_command, &serve_command,  &replay_command,
	                                          &events_command, &doctor_command, &accountant_command };

void say(const char *text)
{
	char line[sizeof(struct vpmu_error) + 16];

	/* Messages quote users' text, which may hold anything. */
	snprintf(line, sizeof line, "%s", text);
	for (char *at = line; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			*at = '?';
	fprintf(stderr, "vpmu: %s\n", line);
}

static bool is_help(const char *argument)
{
	return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

int next_option(int argc, char **argv, const struct option *options, bool stop_early,
                struct vpmu_error *error)
{
	int option = getopt_long(argc, argv, stop_early ? "+:" : ":", options, NULL);
	bool is_short = option == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0;
	char letter[] = { '-', (char)optopt, '\0' };

	if (option != '?' && option != ':')
		return option;
	if (is_help(argv[optind - 1]))
		vpmu_fail(error, WANTS_HELP);
	else
		vpmu_fail(error, "%s %s; see 'vpmu %s --help'", is_short ? letter : argv[optind - 1],
		          option == ':' ? "needs a value" : "is not an option here", argv[0]);
	return OPTIONS_BAD;
}

static void print_commands(FILE *file)
{
	fputs("Usage: vpmu COMMAND [OPTION...]\n\nA virtual PMU and cache accounting for KVM guests.\n\n",
	      file);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (commands[i]->purpose)
			fprintf(file, "  %-8s %s\n", commands[i]->name, commands[i]->purpose);
	fputs("\nEach has --help, and vpmu has --version.\n", file);
}

static void prepare_descriptors(void)
{
	struct rlimit files;

	/* A closed standard stream would give its number to the next file, which would then get the guest's
	 * output. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	/* 64 VCPUs need more than the usual soft limit. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static int dispatch(const struct command *command, int argc, char **argv)
{
	struct vpmu_error error;

	vpmu_fail(&error, WANTS_HELP);
	prepare_descriptors();
	signal(SIGXFSZ, SIG_IGN); /* a write past 'ulimit -f' then fails like any other */
	int status = argc > 1 && is_help(argv[1]) ? -1 : command->run(argc, argv, &error);

	if (status < 0 && strcmp(error.text, WANTS_HELP) == 0)
		status = fputs(command->help, stdout) < 0;
	if (status >= 0 && (fflush(stdout) || ferror(stdout)))
		status = vpmu_fail(&error, "cannot write to standard output: %m; send it elsewhere");
	if (status < 0)
		say(error.text);
	return status < 0 ? command->failure_status : status;
}

int main(int argc, char **argv)
{
	struct vpmu_error error;

	if (argc < 2 || is_help(argv[1]) || strcmp(argv[1], "help") == 0) {
		print_commands(argc < 2 ? stderr : stdout);
		return argc < 2;
	}
	if (strcmp(argv[1], "--version") == 0)
		return puts("vpmu " VPMU_VERSION) < 0;
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(argv[1], commands[i]->name) == 0)
			return dispatch(commands[i], argc - 1, argv + 1);
	vpmu_fail(&error, "'%s' is not a command; see 'vpmu --help'", argv[1]);
	say(error.text);
	return EXIT_FAILURE;
}
