/*
 * Fixed work for the overhead benchmark. Each job prints the nanoseconds that it took.
 *
 *   spin    300 million instructions
 *   switch  2,000 round trips of a byte between two processes
 *   read    10,000 read()s of a running counter, or of the task clock where there is no PMU
 */
#include "base/macros.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool spin(void)
{
	uint64_t rounds = 150000000;

	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
	return true;
}

static bool pass_a_byte(void)
{
	int there[2], back[2];
	char byte = 0;
	pid_t child = pipe(there) || pipe(back) ? -1 : fork();
	bool well = child >= 0;

	for (int i = 0; well && i < 2000; i++)
		well = child ? write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1
		             : read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;
	if (!child)
		_exit(0);
	return well;
}

static int open_counter(void)
{
	struct perf_event_attr attr = { .size = sizeof attr, .config = PERF_COUNT_HW_INSTRUCTIONS };
	long fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_TASK_CLOCK;
	return (int)(fd >= 0 ? fd : syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0));
}

static bool read_often(int fd)
{
	uint64_t count;

	for (int i = 0; i < 10000; i++)
		if (read(fd, &count, sizeof count) != sizeof count)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	const char *job = argc == 2 ? argv[1] : "";
	int counter = strcmp(job, "read") == 0 ? open_counter() : -1;
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	bool done = strcmp(job, "spin") == 0     ? spin()
	            : strcmp(job, "switch") == 0 ? pass_a_byte()
	                                         : read_often(counter);

	return !done || printf("%lu\n", clock_ns(CLOCK_MONOTONIC) - start) < 0;
}
