/* Lists of CPUs as the kernel writes them, such as 0,2-3. Header only, so that libvpmu can use it too. */
#ifndef BASE_CPUS_H
#define BASE_CPUS_H

#include "base/text_file.h"

#include <ctype.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>

/* Takes the next range, and the comma before the one after it. On false, *text is where it was. */
static inline bool cpus_take_range(const char **text, unsigned long *first, unsigned long *last)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*first = *last = strtoul(*text, &end, 10);
	if (*end == '-' && isdigit((unsigned char)end[1]))
		*last = strtoul(end + 1, &end, 10);
	if (*first > *last)
		return false;
	*text = end + (*end == ',' && isdigit((unsigned char)end[1]));
	return true;
}

/* Returns false, and leaves the set as it is, if there is no such file. */
static inline bool cpus_read(const char *path, cpu_set_t *cpus)
{
	char text[4 * CPU_SETSIZE];
	const char *at = read_text(path, text, sizeof text);

	if (!*at)
		return false;
	CPU_ZERO(cpus);
	for (unsigned long cpu, last; cpus_take_range(&at, &cpu, &last);)
		for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, cpus);
	return true;
}

#endif
