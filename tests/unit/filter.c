/* The monitor's seccomp filter. Each call is made in a child of its own, with arguments that do no harm. */
#include "tests/unit/support/unit.h"

#include "base/io.h"
#include "vmm/confine/filter.h"
#include "vmm/confine/rights.h"
#include "vmm/terminal.h"
#include "vpmu/catalogue.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/landlock.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* No process has these IDs: they are above the kernel's limit. */
enum { SELF = 5000000, SERVER, FIRST_VCPU, LAST_VCPU, STRANGER };

struct call {
	const char *name;
	long number, arguments[5];
};

/* clang-format off */
#define CALL(name, ...) { #name, SYS_##name, { __VA_ARGS__ } }
/* clang-format on */

static const struct terminal no_terminal;

/* Returns the exit status, and leaves what the child said in `words`. */
static int attempt(struct call call, char words[256])
{
	static const pid_t ids[FILTER_IDS] = { [FILTER_SELF] = SELF,
		                               [FILTER_SERVERS] = SERVER,
		                               -SERVER,
		                               [FILTER_VCPUS] = FIRST_VCPU,
		                               [FILTER_IDS - 1] = LAST_VCPU };
	const long *a = call.arguments;
	struct vpmu_error error;
	int ends[2], status;

	assert_return_code(pipe(ends), 0);
	pid_t child = fork();

	if (child == 0) {
		dup2(ends[1], STDERR_FILENO);
		if (filter_install(ids, &no_terminal, &error))
			_exit(1);
		syscall(call.number, a[0], a[1], a[2], a[3], a[4], 0L);
		syscall(SYS_exit_group, 0);
	}
	close(ends[1]);
	memset(words, 0, 256);
	assert_return_code(read(ends[0], words, 255), 0);
	close(ends[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void allows_what_a_running_monitor_does(void **state)
{
	static const struct call calls[] = {
		CALL(ioctl, -1, KVM_RUN),
		CALL(ioctl, -1, KVM_GET_LAPIC),
		CALL(ioctl, -1, PERF_EVENT_IOC_PERIOD),
		CALL(ioctl, -1, TCSETS),
		CALL(perf_event_open, 0, 0, -1, -1, PERF_FLAG_FD_CLOEXEC),
		CALL(perf_event_open, 0, FIRST_VCPU, UINT32_MAX, UINT32_MAX, PERF_FLAG_FD_CLOEXEC),
		CALL(perf_event_open, 0, LAST_VCPU, -1, -1, PERF_FLAG_FD_CLOEXEC),
		CALL(openat, AT_FDCWD, 0, O_RDONLY | O_CLOEXEC),
		CALL(mmap, 0, 0, PROT_READ | PROT_WRITE),
		CALL(fcntl, -1, F_SETSIG, KICK_SIGNAL),
		CALL(tgkill, SELF, FIRST_VCPU, 0),
		CALL(kill, SERVER, SIGKILL),
		CALL(kill, -SERVER, SIGKILL),
	};
	char words[256];

	(void)state;
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (attempt(calls[i], words))
			fail_msg("row %zu: %s", i, words);
}

static void ends_the_process_and_names_any_other_call(void **state)
{
	static const struct call calls[] = {
		CALL(execve, 0),
		CALL(execveat, -1),
		CALL(clone3, 0),
		CALL(clone, CLONE_THREAD),
		CALL(socket, AF_MAX),
		CALL(socketpair, AF_MAX),
		CALL(connect, -1),
		CALL(open, 0, O_RDONLY),
		CALL(openat, AT_FDCWD, 0, O_WRONLY),
		CALL(openat, AT_FDCWD, 0, O_RDWR),
		CALL(openat, AT_FDCWD, 0, O_RDONLY | O_TRUNC),
		CALL(openat, AT_FDCWD, 0, O_RDONLY | O_CREAT),
		CALL(unlinkat, -1),
		CALL(ioctl, -1, TIOCSTI),
		CALL(ioctl, -1, TIOCSTI | (long)BIT(32)),
		CALL(ioctl, -1, KVM_CREATE_VM),
		CALL(ioctl, -1, KVM_SET_USER_MEMORY_REGION),
		CALL(ioctl, -1, PERF_EVENT_IOC_SET_BPF),
		CALL(perf_event_open, 0, STRANGER, -1, -1, PERF_FLAG_FD_CLOEXEC),
		CALL(perf_event_open, 0, -1, 0, -1, PERF_FLAG_FD_CLOEXEC),
		CALL(perf_event_open, 0, 0, 0, -1, PERF_FLAG_FD_CLOEXEC),
		CALL(perf_event_open, 0, 0, -1, -1, PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP),
		CALL(mmap, 0, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS),
		CALL(mmap, 0, 0, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE),
		CALL(mprotect, 0, 0, PROT_EXEC),
		CALL(fcntl, -1, F_SETSIG, SIGKILL),
		CALL(tgkill, STRANGER, STRANGER, 0),
		CALL(kill, STRANGER, SIGKILL),
		CALL(kill, 0, 0),
		CALL(ptrace, -1, STRANGER),
		CALL(prctl, PR_GET_DUMPABLE),
		CALL(rt_sigaction, 0),
		CALL(io_uring_setup, 0),
		{ "unknown", SYS_getpid | __X32_SYSCALL_BIT },
	};
	char words[256];

	(void)state;
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (attempt(calls[i], words) != VM_FAILURE_STATUS || !strstr(words, calls[i].name))
			fail_msg("row %zu, %s: %s", i, calls[i].name, words);
}

static void opens_libraries_and_no_other_file(void **state)
{
	enum { WELL, NOT_CONFINED, NO_CATALOGUE, READS_ANYTHING };
	bool landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) > 0;
	struct vpmu_error error;
	struct vpmu_event event;
	pid_t child = fork();
	int status;

	(void)state;
	if (child == 0) {
		size_t first = 0;

		if (rights_give_up_files(&error) ||
		    filter_install((pid_t[FILTER_IDS]){ 0 }, &no_terminal, &error))
			_exit(NOT_CONFINED);
		syscall(SYS_exit_group, !catalogue_at("skl", &first, &event.code)        ? NO_CATALOGUE
		                        : landlock && open("/etc/passwd", O_RDONLY) >= 0 ? READS_ANYTHING
		                                                                         : WELL);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, W_EXITCODE(WELL, 0));
}

UNIT_MAIN(cmocka_unit_test(opens_libraries_and_no_other_file),
          cmocka_unit_test(allows_what_a_running_monitor_does),
          cmocka_unit_test(ends_the_process_and_names_any_other_call))
