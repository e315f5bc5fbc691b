#ifndef VPMU_MODELS_H
#define VPMU_MODELS_H

#include "base/macros.h"
#include "vpmu/engine.h"

extern const struct vpmu_model vpmu_arch_model, vpmu_zen_model;

enum { EAX, EBX, ECX, EDX };

/* The event select that Intel and AMD share. */
#define SELECT_CODE UINT64_C(0xffff)
#define SELECT_USR BIT(16)
#define SELECT_OS BIT(17)
#define SELECT_EDGE BIT(18)
#define SELECT_INT BIT(20)
#define SELECT_EN BIT(22)
#define SELECT_INV BIT(23)
#define SELECT_CMASK UINT64_C(0xff000000)

/* A code of 0 ends a table. */
struct known_event {
	uint64_t code;
	enum vpmu_meaning meaning;
};

/* Decodes an event select whose event and unit mask are `code`. The family is left to the caller. */
struct vpmu_event select_to_event(uint64_t select, uint64_t code, const struct known_event *known);

#endif
