#include "vmm/boot/boot.h"

#include "vmm/kvm.h"
#include "vmm/layout.h"
#include "vmm/x86.h"

#include <stdio.h>

/* The Linux boot protocol fixes these selectors. */
enum { SELECTOR_CODE = 0x10, SELECTOR_DATA = 0x18 };

#define DESCRIPTOR_CODE32 UINT64_C(0x00cf9b000000ffff)
#define DESCRIPTOR_CODE64 UINT64_C(0x00af9b000000ffff)
#define DESCRIPTOR_DATA UINT64_C(0x00cf93000000ffff)

unsigned boot_usable_ram(const struct memory *memory, struct memory_region ranges[BOOT_MAX_RANGES])
{
	ranges[0] = (struct memory_region){ .size = ADDRESS_LOW_END };
	ranges[1] = (struct memory_region){ .start = ADDRESS_HIGH,
		                            .size = memory->regions[0].size - ADDRESS_HIGH };
	ranges[2] = memory->regions[1];
	return memory->region_count + 1;
}

int boot_write_command_line(const struct boot *boot, const char *first, const char *second, size_t limit,
                            struct vpmu_error *error)
{
	limit = MIN(limit, 64 * KIB);
	size_t length = (size_t)snprintf(memory_at(boot->memory, GPA(ADDRESS_COMMAND_LINE), limit + 1),
	                                 limit + 1, "%s%s%s", first, second ? " " : "", second ? second : "");

	if (length > limit)
		return vpmu_fail(error,
		                 "--append makes the kernel's command line %zu bytes long, and it takes %zu; "
		                 "shorten it",
		                 length, limit);
	return 0;
}

int boot_load(const struct memory *memory, const struct image *image, const struct vm_config *config,
              const struct share *share, struct boot_entry *entry, struct vpmu_error *error)
{
	struct boot boot = { .memory = memory, .image = image, .config = config, .share = share };

	if (config->initrd && file_map(&boot.initrd, config->initrd, "initrd", error))
		return -1;
	acpi_write_tables(memory, config->cpus);
	int result = (image->kind == IMAGE_MULTIBOOT ? multiboot_load : linux_load)(&boot, entry, error);

	file_unmap(&boot.initrd);
	return result;
}

/* One table at each of the two top levels, and four directories of 2 MiB pages. */
static void map_low_memory(const struct memory *memory)
{
	enum { ENTRIES = 512, DIRECTORIES = 4 };
	uint64_t(*tables)[ENTRIES] = memory_at(memory, GPA(ADDRESS_PAGE_TABLES), (2 + DIRECTORIES) * PAGE);
	uint64_t flags = PTE_PRESENT | PTE_WRITABLE;

	tables[0][0] = (ADDRESS_PAGE_TABLES + PAGE) | flags;
	for (uint64_t i = 0; i < DIRECTORIES; i++) {
		tables[1][i] = (ADDRESS_PAGE_TABLES + (2 + i) * PAGE) | flags;
		for (uint64_t j = 0; j < ENTRIES; j++)
			tables[2 + i][j] = (i * GIB + j * 2 * MIB) | flags | PTE_LARGE;
	}
}

int boot_enter(const struct memory *memory, int vcpu, const struct boot_entry *entry,
               struct vpmu_error *error)
{
	uint64_t gdt[] = { 0, 0, entry->long_mode ? DESCRIPTOR_CODE64 : DESCRIPTOR_CODE32, DESCRIPTOR_DATA };
	struct kvm_regs regs = entry->regs;
	struct kvm_sregs sregs;

	if (KVM_CALL(vcpu, KVM_GET_SREGS, &sregs, error))
		return -1;
	memory_write(memory, GPA(ADDRESS_GDT), gdt, sizeof gdt);
	sregs.gdt = (struct kvm_dtable){ .base = ADDRESS_GDT, .limit = sizeof gdt - 1 };
	sregs.idt.limit = 0;
	sregs.cs = x86_descriptor_to_segment(SELECTOR_CODE, gdt[SELECTOR_CODE / 8]);
	sregs.ss = sregs.ds = sregs.es = sregs.fs = sregs.gs =
		x86_descriptor_to_segment(SELECTOR_DATA, DESCRIPTOR_DATA);
	sregs.cr0 = CR0_PE | CR0_ET;
	if (entry->long_mode) {
		map_low_memory(memory);
		sregs.cr0 |= CR0_PG;
		sregs.cr3 = ADDRESS_PAGE_TABLES;
		sregs.cr4 = CR4_PAE;
		sregs.efer = EFER_LME | EFER_LMA;
	}
	regs.rflags = RFLAGS_FIXED;
	return KVM_CALL(vcpu, KVM_SET_SREGS, &sregs, error) || KVM_CALL(vcpu, KVM_SET_REGS, &regs, error) ? -1
	                                                                                                  : 0;
}
