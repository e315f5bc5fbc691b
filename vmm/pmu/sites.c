#include "vmm/pmu/sites.h"

#include "vmm/layout.h"
#include "vmm/x86.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum { CACHE_LINE = 64 };
/* Decoding from anywhere falls into step with the real instructions long before this many bytes. */
enum { RUN_UP = 256, RUN_UPS = 4 };

bool site_rewrite(uint8_t *code, uint8_t port)
{
	uint16_t out = (uint16_t)(OPCODE_OUT | port << 8);

	if ((uintptr_t)code % CACHE_LINE == CACHE_LINE - 1)
		return false;
	memcpy(code, &out, sizeof out);
	return true;
}

/* Returns where the instruction begins whose opcode is at the offset, or -1 if those bytes are part of
 * another. */
static ssize_t instruction_at(const uint8_t *code, size_t size, size_t opcode, bool long_mode)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction found;
	size_t at = 0;

	ZydisDecoderInit(&decoder, long_mode ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
	                 long_mode ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	for (size_t try = 0; try < RUN_UPS; try++) {
		for (at = opcode - MIN(opcode, RUN_UP + try);; at += found.length) {
			if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at, size - at,
			                                                &found)))
				found = (ZydisDecodedInstruction){ .length = 1 };
			if (at + found.length > opcode)
				break;
		}
		if (found.opcode_map != ZYDIS_OPCODE_MAP_0F || at + found.raw.prefix_count != opcode)
			return -1;
	}
	return (ssize_t)at;
}

static void rewrite_one(uint8_t *code, size_t size, size_t opcode, bool any_mode)
{
	ssize_t start = instruction_at(code, size, opcode, true);
	uint8_t *at = code + opcode;

	if (start < 0 && any_mode)
		start = instruction_at(code, size, opcode, false);
	if (start < 0)
		return;
	if (at[1] == 0x33) {
		memcpy(at, (uint8_t[]){ OPCODE_OUT, PORT_RDPMC },
		       OUT_LENGTH); /* prefixes mean as little to it */
		return;
	}
	uint8_t operand = (uint8_t)((at[1] == 0x22 ? OPCODE_PUSH : OPCODE_POP) | (at[2] & 7));

	if (code + start == at)
		memcpy(at, (uint8_t[]){ OPCODE_OUT, PORT_CR4, operand }, 3);
	else if (code + start == at - 1 && at[-1] == PREFIX_REX_B)
		memcpy(at - 1, (uint8_t[]){ OPCODE_OUT, PORT_CR4, PREFIX_REX_B, operand }, 4);
}

/* In order of address, so that the OUT of one site is never taken for the operand of the bytes before it. */
static void rewrite_range(uint8_t *code, size_t size, bool any_mode)
{
	/* RDPMC, MOV from a control register, and MOV to one. 0x0f is too common to search for. */
	static const uint8_t opcodes[] = { 0x33, 0x20, 0x22 };
	uint8_t *end = code + size, *next[] = { code, code, code };

	for (uint8_t *at = code; at < end; at = MIN(next[0], MIN(next[1], next[2]))) {
		if (at > code && at[-1] == 0x0f && (*at == 0x33 || (at + 1 < end && (at[1] & 0xf8) == 0xe0)))
			rewrite_one(code, size, (size_t)(at - 1 - code), any_mode);
		for (size_t i = 0; i < sizeof opcodes; i++)
			if (next[i] == at && !(next[i] = memchr(at + 1, opcodes[i], (size_t)(end - at - 1))))
				next[i] = end;
	}
}

void sites_rewrite_kernel(const struct memory *memory, const struct code_map *map)
{
	for (unsigned i = 0; i < map->count; i++) {
		uint8_t *code = memory_at(memory, map->ranges[i].start, map->ranges[i].size);

		if (code && map->ranges[i].size > 2)
			rewrite_range(code, map->ranges[i].size, map->any_mode);
	}
}

unsigned site_overshoot(const struct kvm_cpu *cpu, const struct memory *memory)
{
	uint8_t code[OUT_LENGTH] = { 0 };

	x86_read(memory, &cpu->run->s.regs.sregs, x86_linear_rip(cpu->run), code, sizeof code);
	return code[0] == OPCODE_OUT && code[1] == cpu->run->io.port ? 0 : OUT_LENGTH;
}

int site_fault(const struct kvm_cpu *cpu, const struct memory *memory, struct vpmu_error *error)
{
	struct kvm_regs regs = cpu->run->s.regs.regs;
	struct kvm_vcpu_events events;

	regs.rip -= site_overshoot(cpu, memory);
	kvm_finish_exit(cpu);
	if (KVM_CALL(cpu->fd, KVM_SET_REGS, &regs, error) ||
	    KVM_CALL(cpu->fd, KVM_GET_VCPU_EVENTS, &events, error))
		return -1;
	events.exception.injected = events.exception.has_error_code = 1;
	events.exception.nr = VECTOR_GP;
	events.exception.error_code = 0;
	events.flags = 0;
	return KVM_CALL(cpu->fd, KVM_SET_VCPU_EVENTS, &events, error);
}
