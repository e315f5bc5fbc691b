/* ACPI 6 tables for a hardware-reduced machine: no PM timer, no SCI and no legacy devices. */
#include "vmm/boot/boot.h"

#include "base/macros.h"
#include "vmm/boot/blobs.h"
#include "vmm/layout.h"

#include <string.h>

#define PACKED __attribute__((packed))

enum { SPACE_IO = 1, ACCESS_BYTE = 1 };
enum { BOOT_NO_VGA = 1 << 2, BOOT_NO_CMOS_CLOCK = 1 << 5 };
enum { FADT_NO_BUTTONS = 3 << 4, FADT_RESET_REGISTER = 1 << 10, FADT_HARDWARE_REDUCED = 1 << 20 };

struct PACKED header {
	char signature[4];
	uint32_t length;
	uint8_t revision, checksum;
	char oem[6], oem_table[8];
	uint32_t oem_revision, creator, creator_revision;
};

struct PACKED address {
	uint8_t space, bits, offset, access;
	uint64_t at;
};

struct PACKED tables {
	struct PACKED {
		char signature[8];
		uint8_t checksum;
		char oem[6];
		uint8_t revision;
		uint32_t rsdt, length;
		uint64_t xsdt;
		uint8_t extended_checksum, reserved[3];
	} rsdp;
	struct PACKED {
		struct header header;
		uint64_t fadt, madt;
	} xsdt;
	struct PACKED {
		struct header header;
		uint8_t unused_36[73];
		uint16_t boot_flags;
		uint8_t unused_111;
		uint32_t flags;
		struct address reset;
		uint8_t reset_value, unused_129[11];
		uint64_t dsdt;
		uint8_t unused_148[96];
		struct address sleep_control, sleep_status;
		uint64_t hypervisor;
	} fadt;
	struct PACKED {
		struct header header;
		uint32_t lapic, flags;
		struct PACKED {
			uint8_t type, length, id, reserved;
			uint32_t address, first_interrupt;
		} ioapic;
		struct PACKED processor {
			uint8_t type, length, uid, apic_id;
			uint32_t enabled;
		} processors[VM_MAX_CPUS];
	} madt;
};

#define ADDRESS_OF(table) (ADDRESS_ACPI + offsetof(struct tables, table))
#define ADDRESS_DSDT (ADDRESS_ACPI + PAGE)

static uint8_t checksum(const void *data, size_t size)
{
	uint8_t sum = 0;

	while (size--)
		sum = (uint8_t)(sum - ((const uint8_t *)data)[size]);
	return sum;
}

static void seal(struct header *header, const char *signature, uint8_t revision, size_t length)
{
	*header = (struct header){
		.length = (uint32_t)length, .revision = revision, .oem = "VPMU", .oem_table = "VPMU"
	};
	memcpy(header->signature, signature, sizeof header->signature);
	header->checksum = checksum(header, length);
}

static struct address port(uint16_t number)
{
	return (struct address){ .space = SPACE_IO, .bits = 8, .access = ACCESS_BYTE, .at = number };
}

void acpi_write_tables(const struct memory *memory, unsigned cpus)
{
	struct tables tables = {
		.rsdp = { .oem = "VPMU", .revision = 2, .length = sizeof tables.rsdp, .xsdt = ADDRESS_OF(xsdt) },
		.xsdt = { .fadt = ADDRESS_OF(fadt), .madt = ADDRESS_OF(madt) },
		.fadt = {
			.boot_flags = BOOT_NO_VGA | BOOT_NO_CMOS_CLOCK,
			.flags = FADT_NO_BUTTONS | FADT_RESET_REGISTER | FADT_HARDWARE_REDUCED,
			.reset = port(PORT_RESET),
			.dsdt = ADDRESS_DSDT,
			.sleep_control = port(PORT_SLEEP),
			.sleep_status = port(PORT_SLEEP),
		},
		.madt = { .lapic = ADDRESS_LAPIC, .ioapic = { .type = 1, .length = 12, .address = ADDRESS_IOAPIC } },
	};

	_Static_assert(sizeof tables.fadt == 276 && sizeof tables <= PAGE,
	               "the tables have their standard sizes");
	for (unsigned i = 0; i < cpus; i++)
		tables.madt.processors[i] =
			(struct processor){ 0, sizeof(struct processor), (uint8_t)i, (uint8_t)i, 1 };
	seal(&tables.madt.header, "APIC", 4,
	     sizeof tables.madt - (VM_MAX_CPUS - cpus) * sizeof(struct processor));
	seal(&tables.fadt.header, "FACP", 6, sizeof tables.fadt);
	seal(&tables.xsdt.header, "XSDT", 1, sizeof tables.xsdt);
	memcpy(tables.rsdp.signature, "RSD PTR ", sizeof tables.rsdp.signature);
	tables.rsdp.checksum = checksum(&tables.rsdp, 20);
	tables.rsdp.extended_checksum = checksum(&tables.rsdp, sizeof tables.rsdp);
	memory_write(memory, GPA(ADDRESS_ACPI), &tables, sizeof tables);
	memory_write(memory, GPA(ADDRESS_DSDT), blob_dsdt, blob_dsdt_size);
}
