#ifndef VMM_DEVICES_ACCESS_H
#define VMM_DEVICES_ACCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* One read or write of a device by the guest, of 1 to 8 bytes. A read that nothing answers gives all ones. */
struct access {
	uint8_t *data;
	unsigned size;
	bool write;
};

static inline uint64_t access_value(struct access access)
{
	uint64_t value = 0;

	memcpy(&value, access.data, access.size);
	return value;
}

/* Copies to or from a block of registers. False, with nothing copied, if the access overhangs it. */
static inline bool access_block(struct access access, void *block, size_t size, uint64_t offset)
{
	if (offset > size || access.size > size - offset)
		return false;
	if (access.write)
		memcpy((uint8_t *)block + offset, access.data, access.size);
	else
		memcpy(access.data, (uint8_t *)block + offset, access.size);
	return true;
}

#endif
