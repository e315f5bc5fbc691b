/* Reads every line of kib= KiB in turn, for ever, and says so after the first pass. With 0 it sleeps. */
#include "guest-tests/bare/runtime/runtime.h"

enum { LINE = 64, START = 32 << 20 };

static void walk(uint64_t bytes, void (*touch)(volatile char *))
{
	for (uint64_t at = 0; at < bytes; at += LINE)
		touch((volatile char *)START + at);
}

/* Memory that was never written may all be one page of the host's. */
static void store(volatile char *byte)
{
	*byte = 1;
}

static void load(volatile char *byte)
{
	(void)*byte;
}

void guest_main(void)
{
	uint64_t bytes = 1024 * argument("kib", 0);

	walk(bytes, store);
	print("walking\n");
	for (;;) {
		if (!bytes)
			__asm__ volatile("sti; hlt");
		walk(bytes, load);
	}
}
