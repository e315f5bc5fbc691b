#include "vmm/emulate/emulator.h"

bool emulator_begin(struct emulator *emulator, const struct memory *memory, const struct kvm_sync_regs *vcpu)
{
	struct kvm_regs regs = vcpu->regs;

#pragma GCC unroll 16
	for (unsigned i = 0; i < R_ZERO; i++)
		emulator->registers[i] = *x86_register(&regs, i);
	emulator->registers[R_GS_BASE] = vcpu->sregs.gs.base;
	emulator->rip = regs.rip;
	emulator->flags = alu_flags_from(regs.rflags);
	emulator->blocks.visit++;
	return x86_in_long_code(&vcpu->sregs) && !vcpu->sregs.ss.dpl && !(regs.rflags & RFLAGS_TF) &&
	       !(vcpu->sregs.cr4 & (CR4_CET | CR4_PKS)) && pages_open(&emulator->pages, memory, &vcpu->sregs);
}

void emulator_end(const struct emulator *emulator, struct kvm_regs *regs)
{
#pragma GCC unroll 16
	for (unsigned i = 0; i < R_ZERO; i++)
		*x86_register(regs, i) = emulator->registers[i];
	regs->rip = emulator->rip;
	regs->rflags = alu_flags_into(regs->rflags, emulator->flags) & ~RFLAGS_RF;
}

/* Each is one access of the guest's size, since other VCPUs may be looking. */
static inline uint64_t load(const volatile void *at, unsigned size)
{
	return size == 8   ? *(const volatile uint64_t *)at
	       : size == 4 ? *(const volatile uint32_t *)at
	       : size == 2 ? *(const volatile uint16_t *)at
	                   : *(const volatile uint8_t *)at;
}

static inline void store(volatile void *at, unsigned size, uint64_t value)
{
	if (size == 8)
		*(volatile uint64_t *)at = value;
	else if (size == 4)
		*(volatile uint32_t *)at = (uint32_t)value;
	else if (size == 2)
		*(volatile uint16_t *)at = (uint16_t)value;
	else
		*(volatile uint8_t *)at = (uint8_t)value;
}

static inline uint64_t operate(const struct step *step, uint64_t destination, uint64_t source,
                               uint64_t *flags)
{
	struct outcome outcome = step->operation(destination, source, *flags);

	*flags = outcome.flags;
	return outcome.value;
}

#define SOURCE (r[step->source] + step->immediate)
#define DESTINATION r[step->destination]
#define ADDRESS (r[step->base] + (r[step->index] << step->scale) + r[step->segment] + step->displacement)
#define OPERATE(destination, source) operate(step, destination, source, &emulator->flags)
#define HOLDS (step->operation(0, 0, emulator->flags).value)
/* No step changes anything that the guest can see before this has succeeded. */
#define FIND(address, mask, use)                                                                             \
	if (!(at = pages_find(&emulator->pages, address, mask, use)))                                        \
	goto unknown
#define FIND_OPERAND(use) FIND(ADDRESS, step->page_mask, use)
#define FIND_STACK(offset, use) FIND(r[R_RSP] + (offset), pages_mask(8), use)
/* Each step jumps straight to the next, in half the instructions that a switch takes. */
#define GO_TO(to) goto *labels[(step = (to))->kind]
#define NEXT GO_TO(step + 1)

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): it is a flat list */
enum step_kind emulator_run(struct emulator *emulator, unsigned most)
{
	static const void *const labels[] = {
		[STEP_MOVE] = &&move,
		[STEP_ADDRESS] = &&address,
		[STEP_CLEAR] = &&clear,
		[STEP_LOAD] = &&load,
		[STEP_LOAD_64] = &&load_64,
		[STEP_STORE] = &&store,
		[STEP_STORE_64] = &&store_64,
		[STEP_OPERATE] = &&operate,
		[STEP_OPERATE_LOAD] = &&operate_load,
		[STEP_TEST_MEMORY] = &&test_memory,
		[STEP_OPERATE_MEMORY] = &&operate_memory,
		[STEP_MOVE_IF] = &&move_if,
		[STEP_WORD_OF_BIT] = &&word_of_bit,
		[STEP_PUSH] = &&push,
		[STEP_POP] = &&pop,
		[STEP_JUMP_IF] = &&jump_if,
		[STEP_JUMP] = &&jump,
		[STEP_CALL] = &&call,
		[STEP_RETURN] = &&ret,
		[STEP_RDMSR... STEP_UNKNOWN] = &&stop,
	};
	uint64_t *r = emulator->registers, target = emulator->rip, tally = 0;
	struct block *block = blocks_look_up(&emulator->blocks, &emulator->pages, target);
	enum step_kind kind = STEP_UNKNOWN;
	struct step *step;
	void *at;

	if (!block)
		goto end;
	GO_TO(block->steps);
move:
	DESTINATION = SOURCE & step->mask;
	NEXT;
address:
	DESTINATION = ADDRESS & step->mask;
	NEXT;
clear:
	DESTINATION = 0;
	emulator->flags = ALU_FLAGS_OF_ZERO;
	NEXT;
load:
	FIND_OPERAND(PAGE_READ);
	DESTINATION = load(at, step->size);
	NEXT;
load_64:
	FIND_OPERAND(PAGE_READ);
	DESTINATION = load(at, 8);
	NEXT;
store:
	FIND_OPERAND(PAGE_WRITE);
	store(at, step->size, SOURCE);
	NEXT;
store_64:
	FIND_OPERAND(PAGE_WRITE);
	store(at, 8, SOURCE);
	NEXT;
operate:
	DESTINATION = OPERATE(DESTINATION, SOURCE);
	NEXT;
operate_load:
	FIND_OPERAND(PAGE_READ);
	DESTINATION = OPERATE(DESTINATION, load(at, step->size));
	NEXT;
test_memory:
	FIND_OPERAND(PAGE_READ);
	OPERATE(load(at, step->size), SOURCE);
	NEXT;
operate_memory:
	FIND_OPERAND(PAGE_WRITE);
	store(at, step->size, OPERATE(load(at, step->size), SOURCE));
	NEXT;
move_if:
	DESTINATION = (HOLDS ? SOURCE : DESTINATION) & step->mask;
	NEXT;
word_of_bit:
	r[R_SCRATCH] = (uint64_t)((int64_t)SOURCE >> 6);
	NEXT;
push:
	FIND_STACK(-8, PAGE_WRITE);
	store(at, 8, SOURCE);
	r[R_RSP] -= 8;
	NEXT;
pop:
	FIND_STACK(0, PAGE_READ);
	r[R_RSP] += 8;
	DESTINATION = load(at, 8);
	NEXT;
call:
	FIND_STACK(-8, PAGE_WRITE);
	target = SOURCE;
	store(at, 8, step->return_address);
	r[R_RSP] -= 8;
	goto leave;
ret:
	FIND_STACK(0, PAGE_READ);
	target = load(at, 8);
	r[R_RSP] += 8;
	goto leave;
jump_if:
	if (!HOLDS)
		NEXT;
jump:
	target = SOURCE;
leave:
	tally += step->after;
	block = step->led_to = blocks_find(&emulator->blocks, &emulator->pages, target, step->led_to);
	if (block && (uint32_t)tally <= most)
		GO_TO(block->steps);
	if (pages_is_canonical(&emulator->pages, target))
		goto end;
	/* It is the branch itself that faults. */
	r[R_RSP] += step->kind == STEP_CALL ? 8 : step->kind == STEP_RETURN ? -8 : 0;
	tally -= step->after;
	goto unknown;
stop:
	kind = step->kind;
unknown:
	tally += step->before;
	target = step->address;
end:
	emulator->rip = target;
	emulator->instructions = (uint32_t)tally;
	emulator->branches = (unsigned)(tally / TALLY_BRANCH);
	return kind;
}
