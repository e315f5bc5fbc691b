/* Family 10h's L3 events, which sum the cores that their unit mask selects, and HostOnly and GuestOnly. */
#include "guest-tests/bare/runtime/pmu.h"
#include "guest-tests/bare/runtime/walk.h"

#define L3_MISSES(cores) (BIT(34) | (cores) << 12 | 0x7e1 | SELECT_USR | SELECT_OS | SELECT_EN)
#define INSTRUCTIONS (EVENT_INSTRUCTIONS | SELECT_OS | SELECT_EN)

void guest_main(void)
{
	pmu_find();
	walk(1);
	wrmsr(select_msr(0), L3_MISSES(0xf));
	wrmsr(select_msr(1), L3_MISSES(0x2));
	walk(1);
	check_walk("all cores", rdpmc(0));
	check_range("a core that is not running", rdpmc(1), 0, 0);
	wrmsr(select_msr(2), INSTRUCTIONS | BIT(41));
	wrmsr(select_msr(3), INSTRUCTIONS | BIT(40));
	known_loop(5000000);
	check_range("HostOnly counts the guest's own", rdpmc(2), 50000000, 50000100);
	check_range("GuestOnly counts nothing", rdpmc(3), 0, 0);
}
