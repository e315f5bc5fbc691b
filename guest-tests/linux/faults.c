/* Faults, single steps and hardware breakpoints, while a counter runs unless there is an argument. Prints how
 * many of each arrived. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100 };

static volatile long faults, steps, watched;

static void on_signal(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	(void)info;
	if (signal == SIGSEGV) {
		faults++;
		registers[REG_RIP] += 2;
	} else if (++steps == 4) {
		registers[REG_EFL] &= ~TRAP_FLAG;
	}
}

static int open_event(struct perf_event_attr attr)
{
	attr.size = sizeof attr;
	attr.exclude_kernel = 1;
	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static int open_breakpoint(uintptr_t address, uint32_t kind)
{
	return open_event((struct perf_event_attr){
		.type = PERF_TYPE_BREAKPOINT, .bp_type = kind, .bp_addr = address, .bp_len = sizeof(long) });
}

static long count_of(int fd)
{
	long count;

	return read(fd, &count, sizeof count) == sizeof count ? count : -1;
}

__attribute__((noinline)) static void write_often(void)
{
	for (int i = 0; i < 100; i++)
		watched = i;
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	int counter =
		argc > 1 ? -1 : open_event((struct perf_event_attr){ .config = PERF_COUNT_HW_INSTRUCTIONS });
	int watchpoint = open_breakpoint((uintptr_t)&watched, HW_BREAKPOINT_W);
	int breakpoint = open_breakpoint((uintptr_t)write_often, HW_BREAKPOINT_X);

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGTRAP, &action, NULL);
	/* No counter is mapped, so RDPMC is as forbidden as RDMSR. */
	__asm__ volatile("rdmsr; rdpmc" : : "c"(0) : "rax", "rdx", "memory");
	__asm__ volatile(
		"sub $128, %%rsp; pushf; orl $0x100, (%%rsp); popf; nop; nop; nop; nop; add $128, %%rsp"
		:
		:
		: "cc", "memory");
	write_often();
	printf("segv %ld steps %ld watchpoint %ld breakpoint %ld\n", faults, steps, count_of(watchpoint),
	       count_of(breakpoint));
	return !argv[1] && count_of(counter) < 0;
}
