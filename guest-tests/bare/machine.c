/* The machine around the PMU. The argument says how the guest should end. */
#include "guest-tests/bare/runtime/runtime.h"

enum { PORT_SERIAL = 0x3f8, PORT_LINE_STATUS = 0x3fd };

static void echo_a_line(void)
{
	for (char byte = 0; byte != '\n' && byte != '\r';) {
		while (!(inb(PORT_LINE_STATUS) & 1))
			continue;
		byte = (char)inb(PORT_SERIAL);
		outb(PORT_SERIAL, byte);
	}
}

static uint64_t spin(uint64_t cycles)
{
	for (uint64_t start = rdtsc(); rdtsc() - start < cycles;)
		continue;
	return 0;
}

void guest_main(void)
{
	static const uint64_t no_idt[2];

	print("ready\n");
	if (has_argument("echo"))
		echo_a_line();
	if (has_argument("spin"))
		in_user_mode(spin, argument("spin", 0) * 1000000);
	while (has_argument("halt"))
		__asm__ volatile("hlt");
	if (has_argument("reset"))
		outb(0x64, 0xfe);
	if (has_argument("crash"))
		__asm__ volatile("lidt %0; ud2" : : "m"(no_idt));
	quit((uint32_t)argument("status", 0));
}
