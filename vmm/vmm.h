/* The KVM monitor, as the command line uses it. */
#ifndef VMM_VMM_H
#define VMM_VMM_H

#include <stdint.h>
#include <vpmu/pmu.h>

enum { VM_MAX_CPUS = 64 };

/* Above any status that a program usually gives, and below a shell's for one that did not run. */
enum { VM_FAILURE_STATUS = 125 };

enum vm_pmu { VM_PMU_NONE, VM_PMU_KVM, VM_PMU_MODEL };

/* It, and all that it points to, must outlive the VM. */
struct vm_config {
	const char *kernel; /* NULL finds a stock one */
	const char *initrd, *append, *disk;
	char *const *command; /* NULL for none */
	unsigned cpus;
	uint64_t memory;

	enum vm_pmu pmu;
	const struct vpmu_model *model;
	const struct vpmu_host *host;
	/* Called on a VCPU's thread, the first time that each doubt about each event arises there. */
	void (*doubt)(void *context, unsigned vcpu, enum vpmu_doubt doubt, const char *event);
	/* Optional, as the listener's of that name. */
	int (*lend)(void *context, pid_t thread, const struct vpmu_event *event);
	void *context;
	/* Optional. Told of trouble that need not stop the guest. */
	void (*warn)(const char *text);
};

struct vm;

/*
 * Loads the guest and starts its threads, which wait for vm_run. Call it before the process has any
 * other thread: it blocks the signals that vm_run will handle, and gives up capabilities and files.
 */
struct vm *vm_create(const struct vm_config *config, struct vpmu_error *error);
bool vm_boots_linux(const struct vm *vm);
pid_t vm_thread_id(const struct vm *vm, unsigned vcpu);

/* One more thing to wait on. `ready` gets the configuration's context, and says whether to go on. */
struct vm_watch {
	int fd;
	bool (*ready)(void *context);
};

/*
 * Runs the guest on this process's standard input, output and error until it ends or a signal ends it.
 * Returns the exit status to pass on, or -1 if the guest or the host failed. The process stays under
 * the monitor's seccomp filter afterwards.
 */
int vm_run(struct vm *vm, struct vm_watch watch, struct vpmu_error *error);
void vm_destroy(struct vm *vm);

#endif
