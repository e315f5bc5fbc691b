/* Arithmetic for the emulator. The host's own instruction does each operation, so flags come out as it sets
 * them. */
#ifndef VMM_EMULATE_ALU_H
#define VMM_EMULATE_ALU_H

#include <Zydis/Zydis.h>
#include <stdint.h>

/* The whole of the destination register afterwards, and the flags: LAHF's byte, above a byte for OF. */
struct outcome {
	uint64_t value, flags;
};

enum { ALU_FLAGS_OF_ZERO = 0x44 << 8 };

typedef struct outcome alu_operation(uint64_t destination, uint64_t source, uint64_t flags);

/* HIGH is the second byte of a register, such as AH. */
enum alu_width { ALU_8, ALU_16, ALU_32, ALU_64, ALU_HIGH, ALU_WIDTHS };

/* Returns NULL for an instruction, or a width of it, that is not here. Only extensions need the source's
 * width. */
alu_operation *alu_find(ZydisMnemonic mnemonic, enum alu_width destination, enum alu_width source);
/* Returns what a conditional jump, move or set tests, as an operation that gives 0 or 1. */
alu_operation *alu_condition(uint8_t opcode);

uint64_t alu_flags_from(uint64_t rflags);
uint64_t alu_flags_into(uint64_t rflags, uint64_t flags);

#endif
