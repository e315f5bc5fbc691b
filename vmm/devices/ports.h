#ifndef VMM_DEVICES_PORTS_H
#define VMM_DEVICES_PORTS_H

#include "vmm/devices/access.h"

struct vm;

void ports_access(struct vm *vm, uint16_t port, struct access access);

#endif
