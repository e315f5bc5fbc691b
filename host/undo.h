/*
 * How each guest's threads were scheduled before we touched them. A guard process shares the record, and puts
 * everything back if the accountant is killed.
 */
#ifndef HOST_UNDO_H
#define HOST_UNDO_H

#include <sys/types.h>

struct undo;

/* The guard keeps the listener open, so that no new accountant starts before it has finished. */
struct undo *undo_create(int listener);
void undo_destroy(struct undo *undo);
/* A descriptor that hangs up when the guard dies; -1 until there is something to guard. */
int undo_line(const struct undo *undo);
void undo_replace_guard(struct undo *undo);

/* Records a process of a guest, unless it is known. Threads that it starts later go back to its leader's
 * state. */
int undo_save(struct undo *undo, pid_t guest, pid_t process);
/* Puts back all of the guest's processes, and forgets them. */
void undo_restore(struct undo *undo, pid_t guest);

#endif
