"""The lab itself, against loops whose counts are known."""
import pytest
from hosts import ROOT

ROUNDS = 1_000_000


def counts(lab, load, events):
    """What each user-mode event counts, beyond what starting the program does."""
    stat = f"perf stat -x, -e {','.join(event + ':u' for event in events)}"
    result = lab.run(f"{stat} -o idle workload loop 1; {stat} -o busy workload {load}")
    idle, busy = (
        [int(line.split(",")[0]) for line in result.read(name).splitlines() if line[:1].isdigit()]
        for name in ("idle", "busy")
    )
    return [b - i for b, i in zip(busy, idle, strict=True)]


@pytest.mark.parametrize(
    "load, wanted, slack",
    [
        (
            f"loop {ROUNDS}",
            {"instructions": 10 * ROUNDS, "branches": ROUNDS, "r129": ROUNDS, "r229": ROUNDS},
            500,
        ),
        (f"flip {ROUNDS}", {"branches": 2 * ROUNDS, "branch-misses": ROUNDS}, 500),
        # CMASK: cycles with a branch, and cycles with two.
        (f"loop {ROUNDS}", {"r10000c2": ROUNDS, "r20000c2": 0}, 500),
        # Fills from the L2, the L3 and memory, for walks that fit in each.
        ("walk 64 1000", {"r144": 1024_000, "r244": 0, "r844": 0}, 5000),
        ("walk 1024 100", {"r144": 0, "r244": 1638_400, "r844": 0}, 20000),
        ("walk 16384 10", {"r144": 0, "r244": 0, "r844": 2621_440}, 20000),
    ],
)
def test_counts_known_loads(lab, load, wanted, slack):
    assert counts(lab, load, wanted) == pytest.approx(list(wanted.values()), abs=slack)


def test_describes_and_counts_its_l3(lab):
    result = lab.run(
        """cat /sys/devices/system/cpu/cpu0/cache/index3/size
        modprobe amd-uncore 2>/dev/null || true
        perf stat -x, -a -e amd_l3/event=4,umask=1/ workload walk 16384 20 2>&1
        workload lines"""
    )
    size, misses, *owners = result.out.splitlines()
    assert size == "4096K"
    assert int(misses.split(",")[0]) == pytest.approx(20 * 262144, rel=0.1)
    assert sum(int(line.split()[1]) for line in owners) == 4 << 20


def test_cpus_run_side_by_side_and_misses_take_time(labs):
    result = labs("--cpus 2 --domains 2").run(
        """timed() { perf stat -x, -e task-clock taskset -c "$@" 2>&1 | cut -d, -f1; }
        timed 0 workload loop 10000000
        timed 1 workload walk 16384 8 & timed 0 workload loop 10000000; wait
        cat /sys/devices/system/cpu/cpu[01]/cache/index3/shared_cpu_list"""
    )
    alone, beside, walk, *domains = map(float, result.out.split())
    assert alone == pytest.approx(105, rel=0.1) and beside == pytest.approx(alone, rel=0.03)
    assert walk > 8 * 262144 * 100e-6 and domains == [0, 1]


def test_the_tsc_has_its_true_rate_from_the_start(labs):
    """KVM gives guests the rate that it finds as it loads."""
    assert "Detected 1000.000 MHz" in labs("--cpus 2 --domains 2").run("dmesg").out


@pytest.mark.xdist_group("no-counters")
def test_counters_can_be_hidden(labs):
    assert "<not supported>" in labs("--no-counters").run("perf stat -e instructions true").err


def test_passes_streams_status_and_files(here):
    result = here.run(
        f"echo in | {ROOT}/scripts/lab --cpus 2 --llc 1536K sh -c 'cat; nproc; echo err >&2; echo x >made; exit 7'",
        check=False,
    )
    assert (result.status, result.out, result.err, result.read("made")) == (7, "in\n2\n", "err\n", "x\n")


@pytest.mark.parametrize("options", ["--kernel 5.4", "--llc 100K", "--cpus 0"])
def test_refuses_bad_options(here, options):
    here.run(f"{ROOT}/scripts/lab {options} true", check=False).assert_refused(options)
