#include "tests/unit/support/unit.h"

uint64_t seeded_random(void)
{
	static uint64_t state = 0x2545f4914f6cdd1d;

	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

uint64_t seeded_below(uint64_t limit)
{
	return seeded_random() % limit;
}
