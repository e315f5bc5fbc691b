#include "vmm/confine/filter.h"

#include "base/io.h"
#include "vmm/terminal.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A signal handler has no other way to find it. */
static const struct terminal *terminal_to_restore;

/* A process that has strayed cannot be trusted to take itself apart. Its children see it go. */
static void on_denial(int signal, siginfo_t *info, void *context)
{
	const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
	unsigned call = (unsigned)info->si_syscall;
	bool known = info->si_arch == AUDIT_ARCH_X86_64 && call < FILTER_CALLS && *filter_call_names[call];
	char line[256];
	int length = snprintf(
		line, sizeof line,
		"vpmu: the monitor made a system call that its filter forbids, %s(%#llx, %#llx), "
		"number %u; distrust the guest, or report this line as a bug\n",
		known ? filter_call_names[call] : "unknown", registers[REG_RDI], registers[REG_RSI], call);

	(void)signal;
	write_all(STDERR_FILENO, line, (size_t)length);
	terminal_restore(terminal_to_restore);
	_exit(VM_FAILURE_STATUS);
}

int filter_install(const pid_t ids[FILTER_IDS], const struct terminal *terminal, struct vpmu_error *error)
{
	struct sock_filter program[FILTER_ROOM];

	for (unsigned i = 0; i < filter_length; i++) {
		uint32_t place = filter_program[i].k - FILTER_BLANK;

		program[i] = filter_program[i];
		if (place < FILTER_IDS && ids[place])
			program[i].k = (uint32_t)ids[place];
	}
	terminal_to_restore = terminal;
	sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = on_denial, .sa_flags = SA_SIGINFO }, NULL);
	/* Without SPEC_ALLOW, some hosts turn on mitigations that slow the guest and change its counts. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
	            SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
	                    SECCOMP_FILTER_FLAG_SPEC_ALLOW,
	            &(struct sock_fprog){ filter_length, program }))
		return vpmu_fail(error,
		                 "cannot confine the monitor: %m; use a kernel with CONFIG_SECCOMP_FILTER");
	return 0;
}
