#include "vmm/emulate/alu.h"

#include "base/macros.h"

#define RFLAGS_OF_BIT 11
#define LAHF_FLAGS UINT64_C(0xd5)

/* clang-format off */
#define LOAD "add $0x7f, %%al; sahf; "
#define SAVE "; lahf; seto %%al"

#define OPERATION(name, code) \
	static struct outcome name(uint64_t destination, uint64_t source, uint64_t flags) \
	{ \
		__asm__(code : "+d"(destination), "+a"(flags) : "c"(source) : "cc"); \
		return (struct outcome){ destination, flags }; \
	}

/* The text of an instruction's operands, at each width. */
#define BINARY(letter)  " %" #letter "2, %" #letter "0"
#define UNARY(letter)   " %" #letter "0"
#define SHIFT(letter)   " %b2, %" #letter "0"

#define WIDE(name, before, operands) \
	OPERATION(name##_16, before #name operands(w) SAVE) \
	OPERATION(name##_32, before #name operands(k) SAVE) \
	OPERATION(name##_64, before #name operands(q) SAVE)
#define ALL(name, before, operands) WIDE(name, before, operands) \
	OPERATION(name##_8, before #name operands(b) SAVE)
#define ALL_AND_HIGH(name) ALL(name, "", BINARY) \
	OPERATION(name##_high, #name " %b2, %h0" SAVE)

/* Those that keep or read a flag load them first. */
ALL_AND_HIGH(and) ALL_AND_HIGH(or) ALL_AND_HIGH(xor) ALL_AND_HIGH(test)
ALL(add, "", BINARY) ALL(sub, "", BINARY) ALL(cmp, "", BINARY) ALL(adc, LOAD, BINARY) ALL(sbb, LOAD, BINARY)
ALL(neg, "", UNARY) ALL(not, LOAD, UNARY) ALL(inc, LOAD, UNARY) ALL(dec, LOAD, UNARY)
ALL(shl, LOAD, SHIFT) ALL(shr, LOAD, SHIFT) ALL(sar, LOAD, SHIFT) ALL(rol, LOAD, SHIFT) ALL(ror, LOAD, SHIFT)
WIDE(imul, LOAD, BINARY) WIDE(bsf, LOAD, BINARY) WIDE(bsr, LOAD, BINARY)
WIDE(tzcnt, LOAD, BINARY) WIDE(bt, LOAD, BINARY) WIDE(bts, LOAD, BINARY) WIDE(btr, LOAD, BINARY)

OPERATION(mov_8, "mov %b2, %b0")        OPERATION(mov_16, "mov %w2, %w0")
OPERATION(mov_32, "mov %k2, %k0")       OPERATION(mov_64, "mov %q2, %q0")
OPERATION(zero_8, "movzbl %b2, %k0")    OPERATION(zero_16, "movzwl %w2, %k0")
OPERATION(zero_high, "movzbl %h2, %k0")
OPERATION(sign_8_32, "movsbl %b2, %k0") OPERATION(sign_16_32, "movswl %w2, %k0")
OPERATION(sign_8_64, "movsbq %b2, %q0") OPERATION(sign_16_64, "movswq %w2, %q0")
OPERATION(sign_32_64, "movslq %k2, %q0")

#define CONDITIONS(X) X(o) X(no) X(b) X(ae) X(e) X(ne) X(be) X(a) X(s) X(ns) X(p) X(np) X(l) X(ge) X(le) X(g)
#define DEFINE_CONDITION(name) OPERATION(is_##name, "xor %k0, %k0; " LOAD "set" #name " %b0" SAVE)
#define NAME_CONDITION(name) is_##name,
CONDITIONS(DEFINE_CONDITION)

#define WIDE_ROW(name) [ALU_16] = name##_16, name##_32, name##_64
#define ROW(name) name##_8, WIDE_ROW(name)
#define HIGH_ROW(name) ROW(name), name##_high

static const struct {
	ZydisMnemonic mnemonic;
	alu_operation *by_width[ALU_WIDTHS];
} operations[] = {
	{ ZYDIS_MNEMONIC_AND,  { HIGH_ROW(and) } },  { ZYDIS_MNEMONIC_OR,    { HIGH_ROW(or) } },
	{ ZYDIS_MNEMONIC_XOR,  { HIGH_ROW(xor) } },  { ZYDIS_MNEMONIC_TEST,  { HIGH_ROW(test) } },
	{ ZYDIS_MNEMONIC_ADD,  { ROW(add) } },       { ZYDIS_MNEMONIC_SUB,   { ROW(sub) } },
	{ ZYDIS_MNEMONIC_ADC,  { ROW(adc) } },       { ZYDIS_MNEMONIC_SBB,   { ROW(sbb) } },
	{ ZYDIS_MNEMONIC_CMP,  { ROW(cmp) } },       { ZYDIS_MNEMONIC_MOV,   { ROW(mov) } },
	{ ZYDIS_MNEMONIC_NEG,  { ROW(neg) } },       { ZYDIS_MNEMONIC_NOT,   { ROW(not) } },
	{ ZYDIS_MNEMONIC_INC,  { ROW(inc) } },       { ZYDIS_MNEMONIC_DEC,   { ROW(dec) } },
	{ ZYDIS_MNEMONIC_SHL,  { ROW(shl) } },       { ZYDIS_MNEMONIC_SHR,   { ROW(shr) } },
	{ ZYDIS_MNEMONIC_SAR,  { ROW(sar) } },       { ZYDIS_MNEMONIC_ROL,   { ROW(rol) } },
	{ ZYDIS_MNEMONIC_ROR,  { ROW(ror) } },       { ZYDIS_MNEMONIC_IMUL,  { WIDE_ROW(imul) } },
	{ ZYDIS_MNEMONIC_BSF,  { WIDE_ROW(bsf) } },  { ZYDIS_MNEMONIC_BSR,   { WIDE_ROW(bsr) } },
	{ ZYDIS_MNEMONIC_BT,   { WIDE_ROW(bt) } },   { ZYDIS_MNEMONIC_BTS,   { WIDE_ROW(bts) } },
	{ ZYDIS_MNEMONIC_BTR,  { WIDE_ROW(btr) } },  { ZYDIS_MNEMONIC_TZCNT, { WIDE_ROW(tzcnt) } },
};

static alu_operation *const zero_extensions[ALU_WIDTHS] = { zero_8, zero_16, [ALU_HIGH] = zero_high };
static alu_operation *const sign_extensions[ALU_WIDTHS][ALU_WIDTHS] = {
	[ALU_32] = { sign_8_32, sign_16_32 },
	[ALU_64] = { sign_8_64, sign_16_64, sign_32_64 },
};
/* clang-format on */

alu_operation *alu_find(ZydisMnemonic mnemonic, enum alu_width destination, enum alu_width source)
{
	if (mnemonic == ZYDIS_MNEMONIC_MOVZX)
		return destination == ALU_16 ? NULL : zero_extensions[source];
	if (mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD)
		return sign_extensions[destination][source];
	for (size_t i = 0; i < COUNT_OF(operations) && source != ALU_HIGH; i++)
		if (operations[i].mnemonic == mnemonic)
			return operations[i].by_width[destination];
	return NULL;
}

alu_operation *alu_condition(uint8_t opcode)
{
	static alu_operation *const conditions[] = { CONDITIONS(NAME_CONDITION) };

	return conditions[opcode % COUNT_OF(conditions)];
}

uint64_t alu_flags_from(uint64_t rflags)
{
	return (rflags & LAHF_FLAGS) << 8 | (rflags >> RFLAGS_OF_BIT & 1);
}

uint64_t alu_flags_into(uint64_t rflags, uint64_t flags)
{
	return (rflags & ~(LAHF_FLAGS | BIT(RFLAGS_OF_BIT))) | (flags >> 8 & LAHF_FLAGS) |
	       (flags & 1) << RFLAGS_OF_BIT;
}
