"""One part of bench/scheduling, run where it is to be measured, with the build on its PATH."""
import contextlib
import csv
import io
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Iterator, NamedTuple

Figures = dict[str, int]
VPMU = Path(shutil.which("vpmu") or sys.exit("vpmu is not on the PATH; use bench/scheduling"))
LOAD = VPMU.parent / "guests/load"
CPUS = sorted(os.sched_getaffinity(0))
processes: list["subprocess.Popen[str]"] = []


def launch(*command: object) -> "subprocess.Popen[str]":
    words = [str(word) for word in command]
    processes.append(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    return processes[-1]


@contextlib.contextmanager
def trial() -> Iterator[None]:
    try:
        yield
    finally:
        for process in processes:
            process.kill()
        while processes:
            processes.pop().communicate()


def named(name: str, pattern: str) -> list[Path]:
    """The processes or threads with that name."""
    found = []
    for path in Path("/proc").glob(f"{pattern}/comm"):
        with contextlib.suppress(OSError):
            if path.read_text() == name + "\n":
                found.append(path.parent)
    return found


class Runner:
    """A process that says when it is ready and waits for the word, so that starting it delays nothing."""

    def __init__(self, name: str, *command: object) -> None:
        self.name, self.process = name, launch(*command)
        if self.line() != "ready":
            sys.exit(f"{name} did not start")

    def line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip()

    def go(self) -> None:
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)


def make_hog() -> Runner:
    script = "echo ready; read word; while :; do :; done"
    return Runner("the hog", "taskset", "-c", CPUS[-1], "nice", "-n", "-20", "sh", "-c", script)


class Guest(Runner):
    def __init__(self, name: str, load: str, *options: object, memory: str = "16M") -> None:
        machine = ("--memory", memory, "--kernel", LOAD, "--append", f"{load} wait stay")
        super().__init__(name, VPMU, "run", "--name", name, *machine, *options)
        self.thread = int(named("vcpu0", f"{self.process.pid}/task/*")[0].name)

    def figures(self) -> Figures:
        return {name: int(value) for name, value in (pair.split("=") for pair in self.line().split())}

    def use_deadline(self, budget_us: int, period_us: int) -> None:
        """SCHED_DEADLINE refuses a thread that may not use every CPU. As SCHED_FIFO it stays where it is."""
        os.sched_setscheduler(self.thread, os.SCHED_FIFO, os.sched_param(2))
        os.sched_setaffinity(self.thread, CPUS)
        times = ("-T", f"{budget_us}000", "-P", f"{period_us}000")
        subprocess.run(["chrt", "-d", *times, "-p", "0", str(self.thread)], check=True)

    def cap(self, misses: int, period_us: int) -> None:
        Runner("miss-cap", "miss-cap", self.thread, misses, period_us)


def run(guests: list[Guest]) -> list[Figures]:
    for guest in guests:
        guest.go()
    return [guest.figures() for guest in guests]


def denied_periods(guests: list[Guest]) -> int:
    """From a recording that the first guest keeps."""
    guests[0].process.terminate()
    guests[0].process.wait()
    denied = Counter[str]()
    for row in csv.DictReader(io.StringIO(Path("denied.csv").read_text())):
        if row["denied_periods"].isdigit():
            denied[row["vm"]] += int(row["denied_periods"])
    if missing := [guest.name for guest in guests if guest.name not in denied]:
        sys.exit(f"the recording has no row for {', '.join(missing)}")
    return sum(denied[guest.name] for guest in guests)


def table(title: str, *rows: tuple[object, ...]) -> None:
    print(f"\n{title}")
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    for first, *rest in rows:
        print(f"  {first!s:{widths[0]}}", *(f"{cell!s:>{w}}" for cell, w in zip(rest, widths[1:])), sep="  ")
    sys.stdout.flush()


def cpu_seconds(tasks: list[Path]) -> float:
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def accountant_threads() -> list[Path]:
    ours = [
        path
        for path in named("vpmu-accountant", "[0-9]*")
        if os.path.exists(path / "exe") and (path / "exe").samefile(VPMU)
    ]
    return [task for path in ours for task in (path / "task").iterdir()]


RECORD = ("--report", "denied.csv", "--interval", "3600s")
# 24 budgets of 1 ms that add up to 85.0% of a CPU.
PERIODS_MS = [10, 11, 16, 19, 20, 23, 25, 27, 29, 30, 31, 33, 35, 37, 40, 41, 43, 47, 50, 53, 60, 70, 80, 90]


def shares_under(scheduler: str, seconds: int) -> tuple[object, ...]:
    ours = scheduler == "vpmu"
    guests: list[Guest] = []
    epoch_us = max(time.time_ns() - time.monotonic_ns() for _ in range(10)) // 1000
    clock = f"epoch={epoch_us}" + (" align=1000" if seconds > 20 else "")
    for period in PERIODS_MS:
        options = ("--rt", f"1ms/{period}ms", "--pin", CPUS[-1], *(() if guests else RECORD)) if ours else ()
        load = f"spin budget=1000 period={period}000 {clock} lead=500 ms={seconds}000"
        guests.append(Guest(f"every{period}", load, "--pmu", "none", *options))
        if not ours:
            guests[-1].use_deadline(1000, period * 1000)
    hog = make_hog()
    watched = [named("dispatcher", "[0-9]*/task/*"), accountant_threads(), [Path(f"/proc/{hog.process.pid}")]]
    for guest in guests:
        guest.go()
    time.sleep(0.1)
    hog.go()
    time.sleep(0.4)
    began, before = time.monotonic(), [cpu_seconds(tasks) for tasks in watched]
    time.sleep(seconds)
    dispatcher, accountant, hogged = (
        (cpu_seconds(tasks) - first) / (time.monotonic() - began) for tasks, first in zip(watched, before)
    )
    results = [guest.figures() for guest in guests]
    hog.process.kill()
    shares = [result["ran"] / result["of"] for result in results]
    return (
        scheduler,
        sum(result["periods"] for result in results),
        f"{100 * max(abs(share - 1 / period) for share, period in zip(shares, PERIODS_MS)):.2f}",
        denied_periods(guests) if ours else "-",
        f"{min(result['least'] for result in results)} us" if ours else "-",
        sum(result["short"] for result in results),
        f"{hogged:.1%}",
        f"{dispatcher:.2%}" if ours else "-",
        f"{accountant - dispatcher:.2%}",
        f"{1 - sum(shares) - hogged:.2%}",
    )


def shares(seconds: int, *schedulers: str) -> None:
    heads = (
        "worst share error",
        "denied",
        "least in a period",
        "short windows",
        "hog",
        "dispatcher",
        "accounting",
        "all overhead",
    )
    rows = []
    # The kernel cannot keep SCHED_DEADLINE to one CPU of several.
    for scheduler in schedulers if os.cpu_count() == 1 else schedulers[:1]:
        with trial():
            rows.append(shares_under(scheduler, seconds))
    load = sum(1 / period for period in PERIODS_MS)
    title = f"24 VCPUs with 1 ms budgets at {load:.1%} of one CPU, beside a nice -20 hog"
    table(title, ("", "periods", *heads), *rows)


def abuse_under(scheduler: str, abuse: str) -> tuple[object, ...]:
    """The abuser has the shorter period, and so preempts its neighbour."""
    ours = scheduler == "vpmu"
    options = [("--rt", rt, "--pin", CPUS[-1]) if ours else () for rt in ("4ms/10ms", "1ms/3ms")]
    neighbour = Guest(
        "neighbour", "spin budget=4000 period=10000 lead=100 ms=500", *options[0], *(RECORD if ours else ())
    )
    abuser = Guest("abuser", f"{abuse} ms=800", *options[1])
    if not ours:
        neighbour.use_deadline(4000, 10000)
        abuser.use_deadline(1000, 3000)
    hog = make_hog()
    abuser.go()
    neighbour.go()
    time.sleep(0.05)
    hog.go()
    got = neighbour.figures()
    hog.process.kill()
    denied = denied_periods([neighbour]) if ours else "-"
    return f"{scheduler}, {abuse}", f"{got['ran'] / got['of']:.2%}", denied, got["short"]


def abuse() -> None:
    rows = []
    for scheduler in ("vpmu", "SCHED_DEADLINE"):
        for load in ("spin", "sample", "hammer"):
            with trial():
                rows.append(abuse_under(scheduler, load))
    title = "A 4ms/10ms VCPU beside a hog and a 1ms/3ms VCPU that abuses its PMU"
    table(title, ("", "its share", "denied", "short windows"), *rows)


class Outcome(NamedTuple):
    worst_us: int
    late: int
    work: list[int]


class Scene(NamedTuple):
    """The three guests' phases have different lengths, so they meet in every combination."""

    period_us: int
    periodic: str
    streamer: str
    friendly: str
    friendly_part: int  # of the cache


FLOOR_MS = 1000
SCENE = Scene(10000, "think=5 busy=150 quiet=50", "busy=130 quiet=40", "fresh think=5 busy=70 quiet=40", 8)
OTHER_SCENES = [
    Scene(20000, "think=5 busy=200 quiet=120", "busy=90 quiet=60", "think=5 busy=50 quiet=80", 8),
    Scene(5000, "think=1 busy=70 quiet=20", "think=5 busy=200 quiet=30", "busy=110 quiet=50", 16),
]


def huge_pages_copied() -> list[str]:
    return [line for line in Path("/proc/vmstat").read_text().splitlines() if "thp_collapse_alloc " in line]


def floor_under(scheduler: str, scene: Scene, cache_kib: int, cap: int = 0, tries: int = 3) -> Outcome:
    budget_us = scene.period_us * 7 // 10
    ours = ("--rt", f"{budget_us}us/{scene.period_us}us", "--cache-floor", f"{cache_kib // 2}K")
    job = f"job period={scene.period_us} kib={cache_kib // 2} {scene.periodic} ms={FLOOR_MS}"
    memory = f"{8 * 1024 + 4 * cache_kib}K"
    walks = {
        "streamer": f"walk kib={4 * cache_kib} {scene.streamer} ms={FLOOR_MS}",
        "friendly": f"walk kib={cache_kib // scene.friendly_part} {scene.friendly} ms={FLOOR_MS}",
    }
    with trial():
        options = (*(ours if scheduler == "vpmu" else ()), "--pin", CPUS[0])
        periodic = Guest("periodic", job, "--pmu", "none", *options, memory=memory)
        if scheduler != "vpmu":
            periodic.use_deadline(budget_us, scene.period_us)
        neighbours = [
            Guest(name, load, "--pmu", "none", "--pin", cpu, memory=memory)
            for cpu, (name, load) in zip(CPUS[1:], walks.items())
            if scheduler != "alone"
        ]
        for neighbour in neighbours if cap else []:
            neighbour.cap(cap, scene.period_us)
        time.sleep(0.2)
        copied = huge_pages_copied()
        jobs, *walked = run([periodic, *neighbours])
    if copied != huge_pages_copied() and tries > 1:
        print(f"Repeating a run under {scheduler}, in which khugepaged's copying emptied the cache.")
        return floor_under(scheduler, scene, cache_kib, cap, tries - 1)
    return Outcome(jobs["worst"], jobs["late"], [figures["lines"] for figures in walked])


def floor(scene: Scene) -> None:
    cache_kib = int(Path(f"/sys/devices/system/cpu/cpu{CPUS[0]}/cache/index3/size").read_text().strip("K\n"))
    outcomes = {name: floor_under(name, scene, cache_kib) for name in ("alone", "SCHED_DEADLINE", "vpmu")}
    alone, free, ours = outcomes.values()
    # Bisection, in ratios, between a cap of 1/64 of the cache for each period and one of a quarter of it.
    tight, loose, best = cache_kib // 4, cache_kib * 4, None
    while loose > 1.2 * tight:
        cap = round((tight * loose) ** 0.5)
        outcome = outcomes[f"cap of {cap} misses"] = floor_under("cap", scene, cache_kib, cap)
        if outcome.worst_us <= 1.1 * alone.worst_us and not outcome.late:
            tight, best = cap, outcome
        else:
            loose = cap

    def parts(outcome: Outcome) -> list[float]:
        return [done / most for done, most in zip(outcome.work, free.work)]

    rows = [
        (name, f"{it.worst_us} us", f"{it.worst_us / alone.worst_us:.2f}x", it.late)
        + (tuple(f"{part:.1%}" for part in parts(it)) or ("-", "-"))
        for name, it in outcomes.items()
    ]
    title = f"A guest that walks half of a {cache_kib}K cache every {scene.period_us} us, beside two others"
    table(title, ("", "worst response", "of alone", "late", "streamer's work", "friendly's work"), *rows)
    if best:
        streamer, friendly = (mine / theirs for mine, theirs in zip(ours.work, best.work))
        print(
            f"  Against the loosest cap that stays within 1.1x ({tight}): the streamer does {streamer:.2f}x the work,"
            f" the friendly guest {friendly:.2f}x, and the two together {sum(parts(ours)) / sum(parts(best)):.2f}x."
        )
    else:
        print("  No cap that was tried stays within 1.1x.")


if __name__ == "__main__":
    # Above the hog, and below every reservation.
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    match sys.argv[1]:
        case "shares":
            shares(12, "vpmu", "SCHED_DEADLINE")
        case "long-shares":  # 10,000 of the shortest period
            shares(10 * min(PERIODS_MS) + 1, "vpmu")
        case "abuse":
            abuse()
        case "floor":
            floor(SCENE)
        case "other-floors":
            for other in OTHER_SCENES:
                floor(other)
