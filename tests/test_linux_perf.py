"""Stock perf in stock Linux guests, in the lab."""
import pytest

ROUNDS = 20_000_000
PERIOD = 2_000_000
SCRIPT = f"""set -e
perf stat -x, -o idle -e instructions:u workload loop 1
perf stat -x, -o loop -e instructions:u,cycles:u,branches:u workload loop {ROUNDS}
perf stat -x, -o walk -e cache-misses:u workload walk 16384 4
workload count 1000000 0xc0 >rdpmc
perf record -q -B -N --no-bpf-event -e instructions:u -c {PERIOD} workload loop {ROUNDS}
dmesg >log
"""


def stat(text):
    """perf stat's CSV, as a count for each event."""
    rows = [line.split(",") for line in text.splitlines() if line and not line.startswith("#")]
    return {row[2].removesuffix(":u"): int(row[0]) if row[0].isdigit() else row[0] for row in rows}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((kernel, model), id=f"{kernel}-{model}", marks=pytest.mark.xdist_group(kernel + model))
        for kernel in ("linux-6.1", "linux-6.12")
        for model in ("arch", "zen")
    ],
)
def guest(request, lab):
    kernel, model = request.param
    return lab.run(
        f"""vpmu run --kernel /boot/{kernel} --pmu {model} -- sh script
        perf report -f --stdio -q -n --sort symbol >report""",
        files={"script": SCRIPT},
    )


def test_stat_counts_a_known_loop(guest):
    idle, loop = stat(guest.read("idle")), stat(guest.read("loop"))
    assert loop["instructions"] - idle["instructions"] == pytest.approx(10 * ROUNDS, rel=1e-5)
    assert loop["branches"] == pytest.approx(ROUNDS, rel=1e-3)
    assert loop["cycles"] == pytest.approx(10 * ROUNDS, rel=1e-2)
    assert not guest.err


def test_stat_counts_cache_misses(guest):
    assert stat(guest.read("walk"))["cache-misses"] == pytest.approx(4 * 262144, rel=0.02)


def test_read_and_user_rdpmc_agree(guest):
    assert [int(n) for n in guest.read("rdpmc").split()] == pytest.approx([10_000_000] * 2, abs=500)


def test_record_samples_each_period_in_the_hot_function(guest):
    rows = [line.split() for line in guest.read("report").splitlines() if line.strip()]
    assert sum(int(row[1]) for row in rows) == pytest.approx(10 * ROUNDS / PERIOD, abs=1)
    assert rows[0][3] == "hot_loop"


def test_log_is_clean(guest):
    log = guest.read("log")
    assert "PMU driver" in log
    for complaint in ("unchecked MSR access", "NMI received for unknown reason", "Call Trace", "Broken"):
        assert complaint not in log


def test_four_vcpus_on_one_cpu_count_their_own_work(lab):
    result = lab.run(
        """vpmu run --cpus 2 --pin 0 --pmu zen -- sh script 1 2 & first=$!
        vpmu run --cpus 2 --pin 0 --pmu arch -- sh script 3 4 & wait $first && wait $!""",
        files={
            "script": """touch ready$1; until [ -e ready1 -a -e ready3 ]; do sleep 0.01; done
            for n in $1 $2; do
                taskset -c $((n % 2)) perf stat -x, -o count$n -e instructions:u workload loop ${n}0000000 &
            done; wait"""
        },
    )
    counts = [stat(result.read(f"count{n}"))["instructions"] for n in (1, 2, 3, 4)]
    assert [count - counts[0] for count in counts] == pytest.approx([0, 1e8, 2e8, 3e8], abs=5000)
    assert counts[0] == pytest.approx(1e8, rel=1e-3)


@pytest.mark.parametrize("pmu, wanted", [("kvm", pytest.approx(1e8, rel=1e-3)), ("none", "<not supported>")])
def test_baselines(lab, pmu, wanted):
    result = lab.run(f"vpmu run --pmu {pmu} -- perf stat -x, -e instructions:u workload loop 10000000")
    assert stat(result.err)["instructions"] == wanted
