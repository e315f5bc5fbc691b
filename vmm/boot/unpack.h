/*
 * A bzImage spends a third of its boot unpacking itself. We unpack it once, into the user's cache
 * directory, and boot the ELF image from then on.
 */
#ifndef VMM_BOOT_UNPACK_H
#define VMM_BOOT_UNPACK_H

#include "vmm/boot/image.h"

/* `packed` is the bzImage's payload. False if it cannot be unpacked here, and must unpack itself. */
bool unpack_kernel(const char *path, const struct file *packed, struct file *elf);

#endif
