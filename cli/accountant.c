#include "cli/cli.h"

#include "host/accountant.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int run(int argc, char **argv, struct vpmu_error *error)
{
	int listening = 0;

	(void)argc;
	(void)argv;
	getsockopt(STDIN_FILENO, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof listening });
	if (!listening)
		return vpmu_fail(error, "the accountant is not for starting by hand; 'vpmu run' starts it");
	prctl(PR_SET_NAME, "vpmu-accountant");
	if (daemon(0, 1))
		return vpmu_fail(error, "cannot start the accountant: %m; raise 'ulimit -u'");
	return accountant_serve(STDIN_FILENO, error);
}

const struct command accountant_command = {
	.name = ACCOUNTANT_COMMAND,
	.help = "Usage: vpmu accountant\n"
		"\n"
		"Keeps the cache account that a user's guests share. 'vpmu run' or 'vpmu attach' starts it, and it\n"
		"ends with the last guest. If it is killed, the guests start another.\n"
		"\n"
		"Example: pgrep -a vpmu-accountant\n",
	.run = run,
	.failure_status = 1,
};
