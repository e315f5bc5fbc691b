#ifndef HOST_ACCOUNTANT_H
#define HOST_ACCOUNTANT_H

#include <vpmu/error.h>

/* The accountant is this program run with this one argument, and a listening socket as standard input. */
#define ACCOUNTANT_COMMAND "accountant"

/* Serves until the last client has gone. */
int accountant_serve(int listener, struct vpmu_error *error);

#endif
