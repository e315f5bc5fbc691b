#ifndef VMM_VCPU_H
#define VMM_VCPU_H

#include "vmm/cpuid.h"
#include "vmm/kvm.h"
#include "vmm/pmu/glue.h"

#include <pthread.h>
#include <semaphore.h>

struct vcpu {
	struct vm *vm;
	unsigned index;
	struct kvm_cpu cpu;
	struct glue glue;
	pthread_t thread;
	pid_t thread_id;
	sem_t ready, go;
};

/* Starts the VCPU's thread, which waits to be woken. The structure starts out zeroed. */
int vcpu_create(struct vcpu *vcpu, struct vm *vm, unsigned index, struct cpuid *cpuid,
                struct vpmu_error *error);
/* Lets a waiting thread run, and makes a running one see whether the VM is stopping. */
void vcpu_wake(struct vcpu *vcpu);
void vcpu_join(struct vcpu *vcpu);

#endif
