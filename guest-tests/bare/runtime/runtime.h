/*
 * What a bare-metal guest stands on: one VCPU in 64-bit mode, with its APIC on and interrupts off. The guest
 * prints a line for each check, and its exit status is the number that failed.
 */
#ifndef GUEST_TESTS_RUNTIME_H
#define GUEST_TESTS_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>

#define BIT(n) (UINT64_C(1) << (n))
#define LOW_BITS(n) (BIT(n) - 1)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { VECTOR_DEBUG = 1, VECTOR_NMI = 2, VECTOR_BREAKPOINT = 3, VECTOR_GP = 13, VECTORS = 64 };
enum { APIC_EOI = 0xb0, APIC_SPURIOUS = 0xf0, APIC_LVTPC = 0x340 };

/* Each guest's own. */
void guest_main(void);

/* Whether --append has the word, and the number after "word=". */
bool has_argument(const char *word);
uint64_t argument(const char *word, uint64_t otherwise);

/* The formats are %s, %lu and %lx. */
void print(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(bool passed, const char *format, ...) __attribute__((format(printf, 2, 3)));
void check_range(const char *what, uint64_t value, uint64_t least, uint64_t most);
__attribute__((noreturn)) void quit(uint32_t status);

struct frame {
	uint64_t vector, error, rip, cs, rflags, rsp, ss;
};

void set_handler(unsigned vector, void (*handler)(struct frame *frame));
uint64_t in_user_mode(uint64_t (*function)(uint64_t), uint64_t value);

/* RDMSR, WRMSR and RDPMC are skipped when they fault. This returns how many have since it was last called. */
unsigned take_faults(void);

uint32_t apic_read(unsigned offset);
void apic_write(unsigned offset, uint32_t value);

struct leaf {
	uint32_t eax, ebx, ecx, edx;
};

static inline struct leaf cpuid(uint32_t function)
{
	struct leaf leaf;

	__asm__ volatile("cpuid"
	                 : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx)
	                 : "a"(function), "c"(0));
	return leaf;
}

#define READ_PAIR(instruction, index)                                                                        \
	({                                                                                                   \
		uint32_t low = 0, high = 0;                                                                  \
		__asm__ volatile(instruction : "+a"(low), "+d"(high) : "c"(index) : "memory");               \
		(uint64_t) high << 32 | low;                                                                 \
	})

static inline uint64_t rdmsr(uint32_t msr)
{
	return READ_PAIR("rdmsr", msr);
}

static inline uint64_t rdpmc(uint64_t selector)
{
	return READ_PAIR("rdpmc", selector);
}

static inline uint64_t rdtsc(void)
{
	return READ_PAIR("rdtsc", 0);
}

static inline void wrmsr(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr" : : "c"(msr), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)) : "memory");
}

static inline void outb(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static inline uint8_t inb(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
	return value;
}

#endif
