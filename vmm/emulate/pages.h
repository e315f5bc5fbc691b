/*
 * The emulator's TLB. It finds only what the kernel could reach without a fault, and only aligned data. The
 * monitor never hears of INVLPG, so it remembers the page table entries that it has relied on.
 */
#ifndef VMM_EMULATE_PAGES_H
#define VMM_EMULATE_PAGES_H

#include "vmm/x86.h"

enum page_use { PAGE_READ, PAGE_WRITE, PAGE_RUN, PAGE_USES };
enum { PAGE_PLACES = 512, PAGE_ENTRIES = 64 };

/* It starts out zeroed. */
struct pages {
	struct page {
		uint64_t keys[PAGE_USES]; /* the complement of its address, or 0 if it cannot be used so */
		uintptr_t offset;         /* from the guest's address to ours */
	} places[PAGE_PLACES];
	const struct memory *memory;
	const struct kvm_sregs *sregs;
	uint64_t generation; /* changes when pages are forgotten */
	uint64_t five_levels;
	const volatile char *root;
	/* Each process has its own root table, in which the kernel's entries are the same. */
	struct entries {
		unsigned count;
		struct x86_entry all[PAGE_ENTRIES];
	} in_root, below;
};

/* Forgets every page if the guest has changed an entry. Returns false if it has no tables at all. */
bool pages_open(struct pages *pages, const struct memory *memory, const struct kvm_sregs *sregs);
bool pages_is_canonical(const struct pages *pages, uint64_t address);
/* Walks the guest's tables, and then is pages_find. */
void *pages_fill(struct pages *pages, uint64_t address, uint64_t mask, enum page_use use);

/* The bits of an address that name its page, and those that misalign it for this size, a power of two. */
static inline uint64_t pages_mask(uint64_t size)
{
	return size - 1 - PAGE;
}

static inline struct page *pages_place(struct pages *pages, uint64_t address)
{
	return &pages->places[address / PAGE % PAGE_PLACES];
}

/* Returns NULL on failure. */
static inline void *pages_find(struct pages *pages, uint64_t address, uint64_t mask, enum page_use use)
{
	const struct page *page = pages_place(pages, address);

	if (__builtin_expect(page->keys[use] != ~(address & mask), 0))
		return pages_fill(pages, address, mask, use);
	void *at = (void *)(address + page->offset);

	if (!at)
		__builtin_unreachable(); /* which spares the caller its test */
	return at;
}

#endif
