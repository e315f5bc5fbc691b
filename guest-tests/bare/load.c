/*
 * Loads for the scheduler. Each prints "ready", waits for a byte on the serial port if told to `wait`, works
 * in ring 3 for `ms` (for ever without), and prints what it got as name=number pairs. Times are in
 * microseconds.
 *
 * - `spin period=US budget=US` counts the time for which it ran, the least in any of the host's periods, and
 *   the pairs of periods that gave it less than nine tenths of a budget. The host's periods start from
 *   epoch=US on the wall clock, which it reads again every align=MS. That is done in ring 0, which is slow
 *   on a software KVM. With nap=US, it sleeps that long after each budget.
 * - `job period=US kib=N` walks its working set at each period, and notes the worst response.
 * - `walk kib=N` walks its working set without a break; with `fresh`, a new one in each busy phase.
 * - `sample` takes a PMI after every instruction, and `hammer` writes and reads a counter.
 *
 * With lead=MS it spins unmeasured before and after, and with `stay` it halts instead of ending.
 * `job` and `walk` are busy for busy=MS and then sleep for quiet=MS, and do think=N idle rounds for each
 * line.
 */
#include "guest-tests/bare/runtime/pmu.h"

enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS };
enum { LINE = 64, CHUNK_LINES = 256, FRESH_SETS = 16, WARM_UP_JOBS = 3 };
enum { VECTOR_TIMER = 33, APIC_TIMER = 0x320, APIC_COUNT = 0x380, APIC_DIVIDE = 0x3e0, DIVIDE_BY_1 = 0xb };
enum { MSR_KVM_WALL_CLOCK = 0x4b564d00, MSR_KVM_CLOCK, PORT_LINE_STATUS = 0x3fd, MEMORY_BASE = 4 << 20 };
/* A longer gap between two readings of the clock is time that someone else had. */
enum { GAP_NS = 2500, ROUNDS_BETWEEN_READINGS = 50 };

static volatile struct {
	uint32_t version, pad;
	uint64_t tsc, ns;
	uint32_t scale;
	int8_t shift;
} kvm_clock __attribute__((aligned(32)));

/* The wall clock's time when KVM's clock was 0. */
static volatile struct {
	uint32_t version, seconds, ns;
} wall_clock;

static uint64_t start, end, period, budget, busy, quiet, think, set_bytes, align;
static uint64_t ran, lines;

/* Back-to-back spans of time, and what it ran in those that are over. */
static struct spans {
	uint64_t length, ends, ran_before;
	uint64_t count, least, short_ones;
} periods, pairs;

static uint64_t to_ns(uint64_t tsc)
{
	uint64_t ticks = kvm_clock.shift < 0 ? tsc >> -kvm_clock.shift : tsc << kvm_clock.shift;

	return (uint64_t)((unsigned __int128)ticks * kvm_clock.scale >> 32);
}

static uint64_t now(void)
{
	return to_ns(rdtsc());
}

static uint64_t next_host_period(void)
{
	wrmsr(MSR_KVM_WALL_CLOCK, (uintptr_t)&wall_clock);
	uint64_t at = now(), on_kvm_clock = kvm_clock.ns + at - to_ns(kvm_clock.tsc);
	uint64_t on_wall = (uint64_t)wall_clock.seconds * SECOND + wall_clock.ns + on_kvm_clock;

	return at + period - (on_wall - argument("epoch", 0) * US) % period;
}

static struct spans spans_from(uint64_t time, uint64_t length)
{
	return (struct spans){ length, time, UINT64_MAX, .least = UINT64_MAX };
}

static void close_spans(struct spans *spans, uint64_t time)
{
	for (; time >= spans->ends; spans->ends += spans->length, spans->ran_before = ran) {
		if (spans->ran_before > ran) /* the first begins here */
			continue;
		uint64_t got = ran - spans->ran_before;

		spans->count++;
		spans->least = got < spans->least ? got : spans->least;
		spans->short_ones += got < budget * 9 / 10;
	}
}

static void on_timer(struct frame *frame)
{
	(void)frame;
	apic_write(APIC_EOI, 0);
}

/* KVM's APIC timer counts nanoseconds. */
static void sleep_until(uint64_t time)
{
	for (uint64_t at; (at = now()) < time;) {
		apic_write(APIC_COUNT, (uint32_t)(time - at));
		__asm__ volatile("sti; hlt; cli");
	}
}

/* Returns when it has run for that long, when it is time to align, or at the end. */
static uint64_t spin(uint64_t most)
{
	uint64_t before = now(), ran_at_first = ran;
	uint64_t until = before + align;

	while (before < end && before < until && ran - ran_at_first < most) {
		known_loop(ROUNDS_BETWEEN_READINGS);
		uint64_t at = now();

		close_spans(&periods, at);
		close_spans(&pairs, at);
		ran += at - before < GAP_NS ? at - before : 0;
		before = at;
	}
	return 0;
}

static void touch(uint64_t base, uint64_t bytes)
{
	for (uint64_t at = base; at < base + bytes; at += LINE) {
		(void)*(volatile char *)at;
		if (think)
			known_loop(think);
	}
}

static uint64_t do_job(uint64_t base)
{
	touch(base, set_bytes);
	return now();
}

static uint64_t phase_of(uint64_t time)
{
	return (time - start) / (busy + quiet);
}

static bool is_quiet(uint64_t time)
{
	return (time - start) % (busy + quiet) >= busy;
}

static void run_jobs(void)
{
	uint64_t jobs = 0, late = 0, worst = 0, sum = 0;

	for (uint64_t release = start, number = 0; release < end; release += period) {
		if (is_quiet(release))
			continue;
		sleep_until(release);
		uint64_t response = in_user_mode(do_job, MEMORY_BASE) - release;

		if (++number <= WARM_UP_JOBS)
			continue;
		jobs++;
		sum += response;
		late += response > period;
		worst = response > worst ? response : worst;
	}
	print("jobs=%lu late=%lu worst=%lu mean=%lu\n", jobs, late, worst / US, sum / (jobs ? jobs : 1) / US);
}

static uint64_t walk_while_busy(uint64_t base)
{
	for (uint64_t at; (at = now()) < end && !is_quiet(at); lines += CHUNK_LINES)
		touch(base + lines * LINE % set_bytes, CHUNK_LINES * LINE);
	return 0;
}

static void run_walks(uint64_t sets)
{
	for (uint64_t at; (at = now()) < end;) {
		if (is_quiet(at))
			sleep_until(start + (phase_of(at) + 1) * (busy + quiet));
		else
			in_user_mode(walk_while_busy, MEMORY_BASE + phase_of(at) % sets * set_bytes);
	}
	print("lines=%lu\n", lines);
}

static void run_spins(uint64_t nap)
{
	uint64_t first = next_host_period(), aligned = now();

	while (first < aligned + period)
		first += period;
	end += end < UINT64_MAX ? aligned - start : 0; /* reading the wall clock is not part of the run */
	start = aligned;
	periods = spans_from(first, period);
	pairs = spans_from(start, 2 * period);
	while (now() < end) {
		in_user_mode(spin, nap ? budget : UINT64_MAX);
		sleep_until(now() + nap);
		if (now() - aligned > align) { /* the host's clock drifts from ours by parts in a million */
			aligned = now();
			periods.ends +=
				(next_host_period() + period * 3 / 2 - periods.ends % period) % period -
				period / 2;
		}
	}
	print("ran=%lu of=%lu periods=%lu least=%lu short=%lu\n", ran / US, (now() - start) / US,
	      periods.count, periods.least / US, pairs.short_ones);
}

static void on_pmi(struct frame *frame)
{
	(void)frame;
	if (pmu.status)
		wrmsr(pmu.clear, rdmsr(pmu.status));
	apic_write(APIC_LVTPC, LVT_NMI);
	set_period(0, 1);
}

static void abuse_pmu(bool samples)
{
	pmu_find();
	set_handler(VECTOR_NMI, on_pmi);
	on_pmi(0);
	wrmsr(select_msr(0), EVENT_INSTRUCTIONS | SELECT_USR | SELECT_EN | (samples ? SELECT_INT : 0));
	while (now() < end) {
		if (samples)
			in_user_mode(known_loop, 1000);
		else
			set_period(0, rdpmc(0));
	}
}

static void lead(void)
{
	for (end = now() + argument("lead", 0) * MS; now() < end;)
		in_user_mode(spin, UINT64_MAX);
}

void guest_main(void)
{
	uint64_t sets = has_argument("fresh") ? FRESH_SETS : 1;

	period = argument("period", 10000) * US;
	budget = argument("budget", 0) * US;
	busy = argument("busy", 1000) * MS;
	quiet = argument("quiet", 0) * MS;
	align = argument("align", 3600 * 1000ul) * MS;
	think = argument("think", 0);
	set_bytes = argument("kib", 0) * 1024;
	wrmsr(MSR_KVM_CLOCK, (uintptr_t)&kvm_clock | 1);
	set_handler(VECTOR_TIMER, on_timer);
	apic_write(APIC_DIVIDE, DIVIDE_BY_1);
	apic_write(APIC_TIMER, VECTOR_TIMER);
	for (uint64_t at = 0; at < sets * set_bytes; at += 4096) /* so that the host backs it */
		*(volatile char *)(MEMORY_BASE + at) = 1;
	periods = pairs = spans_from(UINT64_MAX, 0);
	print("ready\n");
	while (has_argument("wait") && !(inb(PORT_LINE_STATUS) & 1))
		sleep_until(now() + 20 * MS);
	lead();
	ran = 0;
	start = now();
	end = has_argument("ms") ? start + argument("ms", 0) * MS : UINT64_MAX;
	if (has_argument("spin"))
		run_spins(argument("nap", 0) * US);
	else if (has_argument("job"))
		run_jobs();
	else if (has_argument("walk"))
		run_walks(sets);
	else
		abuse_pmu(has_argument("sample"));
	lead();
	while (has_argument("stay"))
		__asm__ volatile("hlt");
}
