#include "vmm/confine/rights.h"

#include "base/io.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 6.12's form, which Debian 12's headers lack. */
struct ruleset {
	uint64_t files, network, scopes;
};

enum { SCOPE_SIGNAL = 2, SCOPES_VERSION = 6 };

static bool let_read(int ruleset, const char *path)
{
	struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_READ_FILE,
		                                   open(path, O_PATH | O_CLOEXEC) };
	int fd = rule.parent_fd;
	bool done =
		fd < 0 ? errno == ENOENT
		       : syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;

	close_fd(&fd);
	return done;
}

static bool has_landlock(int version)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >= version;
}

const char *rights_describe(void)
{
	return has_landlock(SCOPES_VERSION) ? "and Landlock keeps it from this user's files and processes"
	       : has_landlock(1)
	               ? "and Landlock keeps it from this user's files; for signals too, use Linux 6.12"
	               : "but it can read this user's files; add landlock to the kernel's lsm=";
}

static int restrict_self(struct ruleset handled, int version, const char *const *readable,
                         struct vpmu_error *error)
{
	if (!has_landlock(version))
		return 0;
	int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
	bool done = ruleset >= 0;

	while (done && readable && *readable)
		done = let_read(ruleset, *readable++);
	done = done && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !syscall(SYS_landlock_restrict_self, ruleset, 0);
	close_fd(&ruleset);
	return done ? 0 : vpmu_fail(error, "cannot confine the monitor with Landlock: %m; raise 'ulimit -n'");
}

int rights_keep_signals_in(struct vpmu_error *error)
{
	return restrict_self((struct ruleset){ .scopes = SCOPE_SIGNAL }, SCOPES_VERSION, NULL, error);
}

int rights_give_up_files(struct vpmu_error *error)
{
	/* Threads get their names through the second. The rest are for loading libpfm4. */
	static const char *const readable[] = {
		"/proc/sys/kernel", "/proc/self/task", "/etc/ld.so.cache", "/lib", "/lib64",
		"/usr/lib",         "/usr/lib64",      "/usr/local/lib",   NULL
	};

	return restrict_self(
		(struct ruleset){ .files = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR }, 1,
		readable, error);
}

struct capabilities {
	uint64_t effective, permitted, inheritable;
};

static struct capabilities get_capabilities(void)
{
	struct __user_cap_data_struct halves[2] = { 0 };

	syscall(SYS_capget, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 }, halves);
	return (struct capabilities){ (uint64_t)halves[1].effective << 32 | halves[0].effective,
		                      (uint64_t)halves[1].permitted << 32 | halves[0].permitted,
		                      (uint64_t)halves[1].inheritable << 32 | halves[0].inheritable };
}

static bool set_capabilities(struct capabilities sets)
{
	struct __user_cap_data_struct halves[2];

	for (unsigned i = 0; i < COUNT_OF(halves); i++)
		halves[i] = (struct __user_cap_data_struct){ (uint32_t)(sets.effective >> 32 * i),
			                                     (uint32_t)(sets.permitted >> 32 * i),
			                                     (uint32_t)(sets.inheritable >> 32 * i) };
	return syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 },
	               halves) == 0;
}

static bool may_count(const struct vpmu_host *host)
{
	static const struct vpmu_event event = { .meaning = VPMU_BRANCHES, .rings = VPMU_USER | VPMU_KERNEL };
	int fd = vpmu_host_open(host, &event, VPMU_OPEN_GUEST_ONLY | VPMU_OPEN_DISABLED, 0, -1);
	bool opened = fd >= 0;

	close_fd(&fd);
	return opened;
}

/* It tries, since distributions and security modules each have their own reading of perf_event_paranoid. */
uint64_t rights_for_counting(const struct vpmu_host *host)
{
	static const uint64_t choices[] = { 0, BIT(CAP_PERFMON), BIT(CAP_SYS_ADMIN) };
	struct capabilities held = get_capabilities(), trial = held;
	bool enough = false;

	for (size_t i = 0; i < COUNT_OF(choices) && !enough && held.permitted && !host->clock; i++) {
		trial.effective = choices[i];
		enough = set_capabilities(trial) && may_count(host);
	}
	set_capabilities(held);
	return enough ? trial.effective : 0;
}

int rights_keep_only(uint64_t capabilities, struct vpmu_error *error)
{
	/* Only root can empty the bounding set. Under no_new_privs it bounds nothing in any case. */
	for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
		capability++;
	if (!set_capabilities((struct capabilities){ capabilities, capabilities, 0 }))
		return vpmu_fail(error, "cannot drop the monitor's capabilities: %m; let it call capset");
	return 0;
}
