/* Turns 64-bit kernel code into steps that are quick to run. It knows the plain integer instructions. */
#ifndef VMM_EMULATE_DECODE_H
#define VMM_EMULATE_DECODE_H

#include "vmm/emulate/alu.h"

/* Registers go by their numbers in an instruction, and then come these. */
enum { R_RAX, R_RCX, R_RDX, R_RSP = 4, R_ZERO = 16, R_GS_BASE, R_SCRATCH, REGISTERS };

/*
 * "Source" is that register plus the immediate. "Address" is base + (index << scale) + segment +
 * displacement, and memory there has `size` bytes.
 */
enum step_kind {
	STEP_MOVE,    /* destination = source & mask */
	STEP_ADDRESS, /* destination = address & mask */
	STEP_CLEAR,   /* destination ^= destination */
	STEP_LOAD,    /* destination = memory */
	STEP_LOAD_64, /* the same, for the commonest size */
	STEP_STORE,   /* memory = source */
	STEP_STORE_64,
	STEP_OPERATE,        /* destination = operation(destination, source) */
	STEP_OPERATE_LOAD,   /* destination = operation(destination, memory) */
	STEP_TEST_MEMORY,    /* operation(memory, source), for its flags */
	STEP_OPERATE_MEMORY, /* memory = operation(memory, source) */
	STEP_MOVE_IF,        /* destination = (operation ? source : destination) & mask */
	STEP_WORD_OF_BIT,    /* scratch = source >> 6, with its sign */
	STEP_PUSH,           /* of the source */
	STEP_POP,
	STEP_JUMP_IF, /* to the source, if the operation holds */
	/* The rest end a block. */
	STEP_JUMP,
	STEP_CALL,
	STEP_RETURN,
	STEP_RDMSR,
	STEP_WRMSR,
	STEP_RDPMC,
	STEP_UNKNOWN,
};

/* A tally adds up instructions and, above them, branches. */
#define TALLY_BRANCH (UINT64_C(1) << 32)

struct step {
	uint8_t kind, size;
	uint8_t destination, source, base, index, scale, segment;
	uint64_t before,
		after;      /* tallies of its block: if it stops the emulator, and if it leaves the block */
	uint64_t page_mask; /* for its size */
	uint64_t address;   /* of its instruction */
	uint64_t immediate, displacement;
	union {
		uint64_t mask, return_address;
	};
	alu_operation *operation;
	struct block *led_to; /* last time; the emulator's own */
};

/* An access with a prefix is unknown. */
enum { ACCESS_LENGTH = 2 };
enum { BLOCK_BYTES = 96, BLOCK_STEPS = 32 };

/*
 * Decodes the code at an address, through jumps that are not taken. Returns the number of steps, and in *used
 * how many bytes they depend on.
 */
unsigned decode_block(const uint8_t *code, size_t size, uint64_t address, struct step steps[BLOCK_STEPS],
                      size_t *used);

#endif
