/* Does the firmware's and the boot loader's work. */
#ifndef VMM_BOOT_BOOT_H
#define VMM_BOOT_BOOT_H

#include "vmm/boot/image.h"
#include "vmm/command/share.h"

#include <linux/kvm.h>

/* How the first VCPU starts: with flat segments, in 32-bit mode or with the low 4 GiB mapped. */
struct boot_entry {
	bool long_mode;
	struct kvm_regs regs;
	struct code_map code;
};

/* The share is empty unless there is a command. */
int boot_load(const struct memory *memory, const struct image *image, const struct vm_config *config,
              const struct share *share, struct boot_entry *entry, struct vpmu_error *error);
int boot_enter(const struct memory *memory, int vcpu, const struct boot_entry *entry,
               struct vpmu_error *error);

/* What follows is for the loaders. */
struct boot {
	const struct memory *memory;
	const struct image *image;
	const struct vm_config *config;
	const struct share *share;
	struct file initrd; /* the user's; empty for none */
};

int linux_load(const struct boot *boot, struct boot_entry *entry, struct vpmu_error *error);
int multiboot_load(const struct boot *boot, struct boot_entry *entry, struct vpmu_error *error);
void acpi_write_tables(const struct memory *memory, unsigned cpus);

/* Writes "first second" at ADDRESS_COMMAND_LINE, if it is no longer than the limit. */
int boot_write_command_line(const struct boot *boot, const char *first, const char *second, size_t limit,
                            struct vpmu_error *error);

enum { BOOT_MAX_RANGES = 3 };

/* Lists the RAM that the guest may use, and returns the number of ranges. */
unsigned boot_usable_ram(const struct memory *memory, struct memory_region ranges[BOOT_MAX_RANGES]);

#endif
