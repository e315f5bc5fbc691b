#ifndef VMM_BOOT_INITRAMFS_H
#define VMM_BOOT_INITRAMFS_H

#include "vmm/boot/boot.h"
#include "vmm/init/protocol.h"

/* Archives our first process, the modules that it needs and its job. The caller frees archive->data. */
int initramfs_build(const struct boot *boot, struct file *archive, struct vpmu_error *error);

#endif
