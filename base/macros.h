/* Small helpers that every layer uses. Header only, so that libvpmu can use them too. */
#ifndef BASE_MACROS_H
#define BASE_MACROS_H

#include <stdint.h>
#include <sys/param.h> /* MIN, MAX, roundup, howmany */
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (UINT64_C(1) << (n))
#define LOW_BITS(n) (BIT(n) - 1)

#define KIB BIT(10)
#define MIB BIT(20)
#define GIB BIT(30)
#define PAGE BIT(12)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* Runs the body with i at each set bit of mask, lowest first. The mask is read once. */
#define FOR_EACH_BIT(i, mask)                                                                                \
	for (uint64_t i##_left = (mask), i; i##_left && (i = (uint64_t)__builtin_ctzll(i##_left), 1);        \
	     i##_left &= i##_left - 1)

/* Returns 0 for a clock that does not exist, such as that of a thread that has ended. */
static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec ns_to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S) };
}

#endif
