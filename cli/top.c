#include "cli/cli.h"

#include "base/macros.h"
#include "base/units.h"
#include "host/account.h"
#include "host/report/screen.h"
#include "host/report/watch.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define MIN_INTERVAL_NS (10 * NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * NS_PER_S)
/* The first figures should not take a whole interval to appear. */
#define FIRST_INTERVAL_NS (200 * NS_PER_MS)

struct top {
	struct view view;
	bool by_vm;
	uint64_t interval_ns, due_ns;
	struct watch *watch;
	bool watching;
	struct summary vcpus, vms;
};

static int add_row(void *context, const struct row *row, struct vpmu_error *error)
{
	struct top *top = context;

	return summary_add(&top->vcpus, row, error) ? -1 : summary_add(&top->vms, row, error);
}

static int look(struct top *top, struct vpmu_error *error)
{
	summary_free(&top->vcpus);
	summary_free(&top->vms);
	top->vms.by_vm = true;
	int result = watch_interval(top->watch, add_row, top, error);

	summary_finish(&top->vcpus);
	summary_finish(&top->vms);
	top->watching = !result;
	top->due_ns = clock_ns(CLOCK_MONOTONIC) + (top->watching && !top->vcpus.count
	                                                   ? MIN(top->interval_ns, FIRST_INTERVAL_NS)
	                                                   : top->interval_ns);
	return result == ACCOUNT_GONE ? 0 : result;
}

static void obey(struct top *top, int key)
{
	struct view *view = &top->view;

	for (const struct order *order = orders; order->name; order++)
		if (key == *order->name)
			view->order = order;
	view->reversed ^= key == 'r';
	top->by_vm ^= key == 'v';
	view->first_column += (key == KEY_RIGHT) - (key == KEY_LEFT);
	view->first_row +=
		(key == KEY_DOWN) - (key == KEY_UP) + LINES / 2 * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
}

/* Where SIGHUP is ignored, a closed terminal would otherwise make getch fail at once for ever. */
static bool terminal_has_gone(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, 0) > 0;
}

static int show(struct top *top, struct vpmu_error *error)
{
	for (int key = ERR; key != 'q' && !terminal_has_gone(); key = getch()) {
		if (clock_ns(CLOCK_MONOTONIC) >= top->due_ns && look(top, error))
			return -1;
		obey(top, key);
		screen_draw(top->by_vm ? &top->vms : &top->vcpus, &top->view,
		            top->watching ? "Measuring..."
		                          : "This user has no guests running; start one with 'vpmu run'.");
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		timeout(now < top->due_ns ? (int)howmany(top->due_ns - now, NS_PER_MS) : 0);
	}
	return 0;
}

static int show_on_terminal(struct top *top, struct vpmu_error *error)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return vpmu_fail(error, "top needs a terminal; use 'vpmu report' in a pipe or a script");
	setlocale(LC_CTYPE, "");
	SCREEN *screen = newterm(NULL, stdout, stdin);

	if (!screen)
		return vpmu_fail(error, "this terminal's type is unknown; set TERM, for instance to xterm");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	int result = show(top, error);

	endwin();
	delscreen(screen);
	return result;
}

static int set_option(struct top *top, int option, struct vpmu_error *error)
{
	if (option == 'v') {
		top->by_vm = true;
	} else if (option == 's') {
		for (top->view.order = orders;
		     top->view.order->name && strcasecmp(top->view.order->name, optarg) != 0;)
			top->view.order++;
		if (!top->view.order->name)
			return vpmu_fail(
				error, "--sort %s: choose occupancy, mpki, ipc, bandwidth, use, lost or name",
				optarg);
	} else if (!parse_time(optarg, &top->interval_ns) || top->interval_ns < MIN_INTERVAL_NS ||
	           top->interval_ns > MAX_INTERVAL_NS) {
		return vpmu_fail(error, "--interval %s: give a time from %s to %s, with its unit", optarg,
		                 format_time(MIN_INTERVAL_NS).text, format_time(MAX_INTERVAL_NS).text);
	}
	return 0;
}

static int run(int argc, char **argv, struct vpmu_error *error)
{
	static const struct option options[] = { { "by-vm", no_argument, NULL, 'v' },
		                                 { "sort", required_argument, NULL, 's' },
		                                 { "interval", required_argument, NULL, 'i' },
		                                 { NULL, 0, NULL, 0 } };
	struct top top = { .view.order = orders, .interval_ns = NS_PER_S };
	int option;

	while ((option = next_option(argc, argv, options, false, error)) >= 0)
		if (set_option(&top, option, error))
			return -1;
	if (option == OPTIONS_BAD)
		return -1;
	if (optind < argc)
		return vpmu_fail(error, "top shows running guests only; try 'vpmu report %s'", argv[optind]);
	top.watch = watch_create(error);
	int result = top.watch ? show_on_terminal(&top, error) : -1;

	summary_free(&top.vcpus);
	summary_free(&top.vms);
	watch_destroy(top.watch);
	return result;
}

const struct command top_command = {
	.name = "top",
	.purpose = "watch running guests' use of the cache",
	.help = "Usage: vpmu top [--by-vm] [--sort ORDER] [--interval TIME]\n"
		"\n"
		"Shows each VCPU's occupancy, misses, IPC and budget use, and who is evicting it.\n"
		"\n"
		"  --by-vm          one line for each VM and cache; the key v switches\n"
		"  --sort ORDER     occupancy, mpki, ipc, bandwidth, use (of the budget), lost or name;\n"
		"                   the first letter of each is its key, and r reverses\n"
		"  --interval TIME  between updates; 1s by default\n"
		"\n"
		"The arrow keys scroll, and q quits.\n"
		"\n"
		"Example: vpmu top --by-vm --sort bandwidth\n",
	.run = run,
	.failure_status = 1,
};
