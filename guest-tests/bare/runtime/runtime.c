#include "guest-tests/bare/runtime/runtime.h"

#include <stdarg.h>
#include <stddef.h>

enum { PORT_SERIAL = 0x3f8, PORT_EXIT = 0xf4, MSR_APIC_BASE = 0x1b, MSR_X2APIC = 0x800 };

extern const char interrupt_stubs[VECTORS][16], leave_user_mode[], user_mode_end[];
void runtime_main(const uint32_t *multiboot);
void runtime_interrupt(struct frame *frame);

static const char *command_line;
static void (*handlers[VECTORS])(struct frame *frame);
static volatile unsigned faults;
static uint32_t failures;
static bool x2apic;

static const char *after(const char *word)
{
	for (const char *at = command_line; *at; at++) {
		size_t i = 0;

		while (word[i] && at[1 + i] == word[i])
			i++;
		if (*at == ' ' && !word[i])
			return at + 1 + i;
	}
	return NULL;
}

bool has_argument(const char *word)
{
	return after(word);
}

uint64_t argument(const char *word, uint64_t otherwise)
{
	const char *at = after(word);
	uint64_t number = 0;

	if (!at)
		return otherwise;
	while (*++at >= '0' && *at <= '9')
		number = 10 * number + (uint64_t)(*at - '0');
	return number;
}

static void print_number(uint64_t number, unsigned base)
{
	char digits[20];
	unsigned count = 0;

	do
		digits[count++] = "0123456789abcdef"[number % base];
	while (number /= base);
	while (count)
		outb(PORT_SERIAL, digits[--count]);
}

static void print_list(const char *format, va_list *values)
{
	for (; *format; format++) {
		if (*format != '%')
			outb(PORT_SERIAL, *format);
		else if (*++format == 'l')
			print_number(va_arg(*values, uint64_t), *++format == 'x' ? 16 : 10);
		else
			for (const char *text = va_arg(*values, const char *); *text; text++)
				outb(PORT_SERIAL, *text);
	}
}

void print(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	print_list(format, &values);
	va_end(values);
}

void check(bool passed, const char *format, ...)
{
	va_list values;

	failures += !passed;
	print(passed ? "ok " : "FAILED ");
	va_start(values, format);
	print_list(format, &values);
	va_end(values);
	print("\n");
}

void check_range(const char *what, uint64_t value, uint64_t least, uint64_t most)
{
	check(value >= least && value <= most, "%s: %lu, wanted %lu to %lu", what, value, least, most);
}

void quit(uint32_t status)
{
	for (;;)
		__asm__ volatile("outl %0, %1" : : "a"(status), "Nd"(PORT_EXIT));
}

void set_handler(unsigned vector, void (*handler)(struct frame *frame))
{
	handlers[vector] = handler;
}

unsigned take_faults(void)
{
	unsigned count = faults;

	faults = 0;
	return count;
}

void runtime_interrupt(struct frame *frame)
{
	bool general = frame->vector == VECTOR_GP;
	const uint8_t *code = (const uint8_t *)frame->rip;

	if (general && frame->rip == (uintptr_t)user_mode_end) {
		frame->rip = (uintptr_t)leave_user_mode;
		frame->rsp = (uintptr_t)frame;
		frame->cs = 0x08;
		frame->ss = 0x10;
	} else if (handlers[frame->vector]) {
		handlers[frame->vector](frame);
	} else if (general && ((code[0] == 0x0f && (code[1] & 0xfc) == 0x30) ||
	                       code[0] == 0xe6)) { /* or a rewritten RDPMC */
		faults++;
		frame->rip += 2;
	} else {
		check(false, "unexpected vector %lu at %lx, error %lx", frame->vector, frame->rip,
		      frame->error);
		quit(failures);
	}
}

static volatile uint32_t *apic_register(unsigned offset)
{
	return (volatile uint32_t *)(UINT64_C(0xfee00000) + offset);
}

uint32_t apic_read(unsigned offset)
{
	return x2apic ? (uint32_t)rdmsr(MSR_X2APIC + offset / 16) : *apic_register(offset);
}

void apic_write(unsigned offset, uint32_t value)
{
	if (x2apic)
		wrmsr(MSR_X2APIC + offset / 16, value);
	else
		*apic_register(offset) = value;
}

static void load_idt(void)
{
	static uint64_t idt[VECTORS][2];
	struct __attribute__((packed)) {
		uint16_t limit;
		void *base;
	} pointer = { sizeof idt - 1, idt };

	for (unsigned i = 0; i < VECTORS; i++) {
		uint64_t stub = (uintptr_t)interrupt_stubs[i], rights = i == VECTOR_BREAKPOINT ? 0xee : 0x8e;

		idt[i][0] = (stub & 0xffff) | 0x08 << 16 | rights << 40 | stub >> 16 << 48;
	}
	__asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

void runtime_main(const uint32_t *multiboot)
{
	command_line = (const char *)(uintptr_t)multiboot[4];
	load_idt();
	outb(0x21, 0xff); /* both PICs masked */
	outb(0xa1, 0xff);
	x2apic = !has_argument("xapic");
	if (x2apic)
		wrmsr(MSR_APIC_BASE, rdmsr(MSR_APIC_BASE) | BIT(10));
	apic_write(APIC_SPURIOUS, 0x100 | (VECTORS - 1));
	guest_main();
	quit(failures);
}
