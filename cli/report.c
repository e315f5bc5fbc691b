#include "cli/cli.h"

#include "base/io.h"
#include "base/macros.h"
#include "host/account.h"
#include "host/formats.h"
#include "host/recording.h"

#include <stdlib.h>
#include <strings.h>

/* Rates need two readings. */
#define WINDOW_NS (200 * NS_PER_MS)

static int summarize_running_guests(struct summary *summary, struct vpmu_error *error)
{
	struct timespec window = ns_to_timespec(WINDOW_NS);
	struct sampler *sampler = calloc(1, sizeof *sampler);
	int socket = sampler ? account_connect(false, error)
	                     : vpmu_fail(error, "no memory for the report; free some");
	int result = socket < 0 ? socket : sampler_advance(sampler, socket, summary_add, summary, error);

	if (!result) {
		nanosleep(&window, NULL);
		result = sampler_advance(sampler, socket, summary_add, summary, error);
	}
	close_fd(&socket);
	free(sampler);
	if (result != ACCOUNT_GONE)
		return result;
	say("this user has no guests running; start one with 'vpmu run', or name a recorded file");
	return 0;
}

static int run(int argc, char **argv, struct vpmu_error *error)
{
	static const struct option options[] = { { "format", required_argument, NULL, 'f' },
		                                 { NULL, 0, NULL, 0 } };
	const struct format *format = formats;
	struct summary summary = { 0 };
	int option;

	while ((option = next_option(argc, argv, options, false, error)) >= 0) {
		for (format = formats; format->name && strcasecmp(format->name, optarg) != 0;)
			format++;
		if (!format->name)
			return vpmu_fail(error,
			                 "--format %s: there is no such format; choose table, csv or json",
			                 optarg);
	}
	if (option == OPTIONS_BAD)
		return -1;
	if (argc - optind > 1)
		return vpmu_fail(error, "'%s' is a second file; give one at a time", argv[optind + 1]);
	const char *path = argv[optind];
	int result = path ? recording_read(path, summary_add, &summary, error)
	                  : summarize_running_guests(&summary, error);

	if (result == RECORDING_CUT)
		say(error->text);
	result = MIN(result, 0);
	if (!result)
		format->write(stdout, &summary, path != NULL);
	summary_free(&summary);
	return result;
}

const struct command report_command = {
	.name = "report",
	.purpose = "show each VCPU's share of the last-level cache",
	.help = "Usage: vpmu report [--format table|csv|json] [FILE]\n"
		"\n"
		"Shows each VCPU's cache occupancy, misses per thousand instructions and miss rate: for this\n"
		"user's running guests over 200 ms, or summed over a file that 'vpmu run --report' recorded.\n"
		"\n"
		"Example: vpmu report --format json\n",
	.run = run,
	.failure_status = 1,
};
