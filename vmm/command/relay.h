/* Carries a command's standard streams, signals and exit status between this process and the guest. */
#ifndef VMM_COMMAND_RELAY_H
#define VMM_COMMAND_RELAY_H

#include "vmm/vm.h"

/* Adds its device to the VM, which owns it. */
struct relay *relay_create(struct vm *vm, struct vpmu_error *error);

/* These two are for the main thread. */

/* Passes a signal on. False means that it should end the VM: the command is not running, or the user insists.
 */
bool relay_signal(struct relay *relay, int signal);
/* How much longer to wait for a command that was told to end, or -1 for ever. */
int relay_patience_ms(const struct relay *relay);

#endif
