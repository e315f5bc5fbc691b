/* On K8, with one host counter too few: last-level misses share accounting's counter, until they are sampled.
 */
#include "guest-tests/bare/runtime/pmu.h"
#include "guest-tests/bare/runtime/walk.h"

#define EVERYWHERE (SELECT_USR | SELECT_OS | SELECT_INT | SELECT_EN)

enum { EVENT_MISSES = 0x077e, PERIOD = WALK_LINES / 10 };

static volatile uint64_t interrupts;

static void on_pmi(struct frame *frame)
{
	(void)frame;
	interrupts++;
	set_period(0, PERIOD - rdpmc(0));
}

void guest_main(void)
{
	pmu_find();
	const uint64_t events[] = { EVENT_MISSES, EVENT_INSTRUCTIONS, EVENT_BRANCHES, pmu.cycles };

	walk(1);
	for (unsigned i = 0; i < COUNT_OF(events); i++)
		wrmsr(select_msr(i), events[i] | EVERYWHERE);
	walk(1);
	check_walk("misses", rdpmc(0));
	wrmsr(select_msr(3), 0);
	set_handler(VECTOR_NMI, on_pmi);
	apic_write(APIC_LVTPC, LVT_NMI);
	set_period(0, PERIOD);
	walk(2);
	check_range("samples of misses", interrupts, 19, 20);
}
