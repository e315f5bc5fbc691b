/*
 * Uses the cache as each line of its input says, until the next line comes:
 *
 *   loop KIB     reads every line of that much memory in turn
 *   random KIB   reads them at random
 *   idle 0
 */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LINE = 64, MOST_BYTES = 16 << 20, HUGE_PAGE = 2 << 20, READS_BETWEEN_LOOKS = 8192 };

static void work(const volatile char *memory, uint64_t lines, int at_random)
{
	uint64_t line = 0;
	uint32_t state = 1;

	while (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) == 0) {
		for (int i = 0; at_random && i < READS_BETWEEN_LOOKS; i++) {
			state = state * 1664525 + 1013904223;
			(void)memory[(state * lines >> 32) * LINE];
		}
		for (int i = 0; !at_random && i < READS_BETWEEN_LOOKS; i++) {
			(void)memory[line * LINE];
			line = line + 1 == lines ? 0 : line + 1;
		}
	}
}

int main(void)
{
	char *memory = aligned_alloc(HUGE_PAGE, MOST_BYTES), order[64];

	if (!memory)
		return 1;
	/* In huge pages, lines spread evenly over a cache's sets. */
	madvise(memory, MOST_BYTES, MADV_HUGEPAGE);
	for (size_t at = 0; at < MOST_BYTES; at += 4096)
		memory[at] = 1;
	setbuf(stdin, NULL);
	setbuf(stdout, NULL);
	puts("ready");
	while (fgets(order, sizeof order, stdin)) {
		uint64_t bytes = 1024 * strtoull(order + strcspn(order, " "), NULL, 10);

		if (bytes && bytes <= MOST_BYTES)
			work(memory, bytes / LINE, *order == 'r');
	}
	free(memory);
	return 0;
}
