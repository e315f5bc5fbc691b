/*
 * Copies a recording as it is written on the lab's host, and follows each interval with the exact occupancy
 * of this CPU's L3: a line "exact OWNER:BYTES...".
 */
#include <cpuid.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	char rows[65536];

	for (ssize_t size; (size = read(STDIN_FILENO, rows, sizeof rows)) > 0; fflush(stdout)) {
		printf("%.*sexact", (int)size, rows);
		for (unsigned owner = 0, lines, unused;; owner++) {
			__cpuid_count(0x4c4c4300, owner, owner, lines, unused, unused);
			if (owner == ~0U)
				break;
			printf(" %u:%u", owner, lines * 64);
		}
		putchar('\n');
	}
	return 0;
}
