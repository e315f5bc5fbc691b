/* libpfm4's tables of x86 events, each of which has a name such as "skl". They are loaded on first use. */
#ifndef VPMU_CATALOGUE_H
#define VPMU_CATALOGUE_H

#include <stdbool.h>
#include <vpmu/event.h>

/* The table of the host's cores, or NULL if they are newer than libpfm4. */
const char *catalogue_of_host(void);
bool catalogue_host_is(enum vpmu_family family);
/* Whether the host's table has the event, with whatever unit mask. */
bool catalogue_host_has(uint64_t code);

/* Fills in the code, extra and modifiers. Returns NULL, or why not. A NULL table has no events. */
const char *catalogue_encode(const char *table, const char *name, struct vpmu_event *event);
/* Returns the name of a table's *index-th event, with its code. Past the last: NULL, and *index less their
 * number. */
const char *catalogue_at(const char *table, size_t *index, uint64_t *code);

#endif
