"""Live cache accounting, against the lab's exact occupancy. Run with -s to see the errors."""
import csv
import io
import json
import statistics
from collections import defaultdict

import pytest
from hosts import BUILD
from walkers import TWO_CACHES, WALK

pytestmark = pytest.mark.xdist_group("occupancy")

CACHE = 4 << 20
STREAM = "loop 16384"
# Name, the largest mean error, and what the tenant and its neighbour do for 80 ms at a time.
# Runs differ by about 5 points, and the miss-only estimator errs by 30 on the 2M loop.
SCENES = [
    ("idle beside a streamer", 0.12, [("idle 0", STREAM)]),
    ("steady 1M loop", 0.12, [("loop 1024", STREAM)] * 2),
    ("steady 2M loop", 0.15, [("loop 2048", STREAM)] * 2),
    ("steady random", 0.1, [("random 6144", STREAM), ("random 6144", STREAM)]),
    (
        "changing phase",
        0.15,
        [(order, "random 5120") for order in ("random 2048", STREAM, "loop 1536", "random 8192", "idle 0")],
    ),
    ("time-shared", 0.15, [("random 3072", STREAM), ("loop 2048", STREAM)]),
]
PLAY = f"""cp {BUILD}/tenant .; mkfifo /tmp/orders.1 /tmp/orders.2 /tmp/rows
exec 3<>/tmp/orders.1 4<>/tmp/orders.2
chrt -f 1 witness </tmp/rows >>/tmp/log &
vpmu run --name tenant --pin 0 --report /tmp/rows --interval 4ms -- ./tenant <&3 >up.1 & tenant=$!
await test -s up.1; echo scene alone >>/tmp/log; sleep 0.02; echo scene booting >>/tmp/log
vpmu run --name neighbour --pin 1 -- ./tenant <&4 >up.2 & neighbour=$!
await test -s up.2
act() {{ echo "$1" >&3; echo "$2" >&4; read -rt 0.08 <>/tmp/never || true; }}
mkfifo /tmp/never; act "loop 2048" "idle 0"
"""


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def played(labs):
    script = PLAY
    for name, _, acts in SCENES:
        if name == "time-shared":
            script += "taskset -apc 0 $neighbour >/dev/null\n"
        script += f"echo scene {name} >>/tmp/log\n" + "".join(f"act '{a}' '{b}'\n" for a, b in acts)
    script += "cp /tmp/log log; vpmu report --format json >live.json; rm /tmp/{orders.?,rows,never,log}"
    return labs("--cpus 2").run(script)


def intervals(played):
    """For each scene, a list of (rows by VM, exact bytes by the lab's owner number)."""
    header, *lines = played.read("log").splitlines()
    scenes, scene, latest = defaultdict(list), None, {}
    for line in lines:
        if line.startswith("scene "):
            scene = line.removeprefix("scene ")
        elif line.startswith("exact"):
            exact = dict(map(int, pair.split(":")) for pair in line.split()[1:])
            scenes[scene].append((dict(latest), exact))
        else:
            row = dict(zip(header.split(","), line.split(",")))
            latest[row["vm"]] = row
    return scenes


@pytest.mark.parametrize("scene, limit", [scene[:2] for scene in SCENES])
def test_estimates_follow_the_exact_occupancy(played, scene, limit):
    scenes = intervals(played)
    # Each guest has most of the cache at one moment, which tells its owner number.
    moments = {"tenant": scenes["alone"][-1][1], "neighbour": scenes["idle beside a streamer"][-1][1]}
    owners = {vm: max(exact.keys() - {0}, key=exact.get) for vm, exact in moments.items()}
    errors = [
        abs(int(estimates[vm]["occupancy_bytes"]) - exact.get(owner, 0)) / CACHE
        for estimates, exact in scenes[scene]
        for vm, owner in owners.items()
    ]
    print(f"\n{scene}: {statistics.mean(errors):.1%} of the cache over {len(errors)} rows")
    assert len(errors) > 20 and statistics.mean(errors) < limit
    for estimates, _ in scenes[scene]:
        assert sum(int(row["occupancy_bytes"]) for row in estimates.values()) <= CACHE


def test_replay_repeats_the_live_estimates(played, here):
    recording = "".join(line for line in played.read("log").splitlines(True) if "," in line)
    replayed = here.run("vpmu replay --llc 4M --policy lru run.csv", {"run.csv": recording})
    pairs = [(a, b) for a, b in zip(rows(recording), rows(replayed.out), strict=True) if a["vm"] != "host"]
    assert {live["source"] for live, _ in pairs} == {"estimate:lru"}
    gaps = [abs(int(a["occupancy_bytes"]) - int(b["occupancy_bytes"])) for a, b in pairs]
    assert statistics.mean(gaps) < 0.01 * CACHE


def test_the_live_report_has_curves_and_evictors(played):
    live = {row["vm"]: row for row in json.loads(played.read("live.json"))}
    curve = [ratio for ratio in live["tenant"]["miss_ratio_curve"] if ratio is not None]
    assert len(curve) > 3 and curve == sorted(curve, reverse=True), curve
    assert live["tenant"]["evicted_by"]["vm"] == "neighbour"
    assert live["neighbour"]["ipc"] < 0.5 and live["neighbour"]["miss_rate"] > 0.9


def test_a_vcpu_that_moves_leaves_its_lines_to_decay(labs):
    result = labs(TWO_CACHES).run(
        f"""{WALK}
        walk mover 0 16384; mover=$!; sleep 0.1
        taskset -apc 1 $mover >/dev/null; taskset -c 1 vpmu report --format json >moved.json
        walk newcomer 0 16384; vpmu report --format json >evicted.json"""
    )
    moved, evicted = (
        {(row["vm"], row["cache"]): row["occupancy_bytes"] / CACHE for row in json.loads(result.read(name))}
        for name in ("moved.json", "evicted.json")
    )
    assert 1.1 < moved["mover", 1] <= 2 and 0.8 < evicted["mover", 1] <= 1, (moved, evicted)
    assert 0.8 < evicted["newcomer", 0] <= 1
    assert sum(moved.values()) == pytest.approx(2, abs=1e-4) == sum(evicted.values())


def test_without_the_right_to_count_the_host_the_report_says_so(labs):
    result = labs(TWO_CACHES).run(
        """setting=/proc/sys/kernel/perf_event_paranoid
        trap "echo $(<$setting) >$setting; chmod $(stat -c %a /dev/kvm) /dev/kvm" EXIT
        echo 1 >$setting; chmod 666 /dev/kvm; cp $(which vpmu) $guests/walker /tmp; cd /tmp
        nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups ./vpmu "$@"; }
        nobody run --name own --pin 0 --kernel walker --append kib=16384 >up &
        await test -s up; nobody report --format json"""
    )
    *hosts, guest = json.loads(result.out)
    assert "guests-only" in guest["notes"] and guest["occupancy_bytes"] > 0.9 * CACHE
    assert [host["occupancy_bytes"] for host in hosts] == [None, None]


def test_without_counters_occupancy_is_unavailable(kvm):
    if kvm.run("vpmu doctor").out.count("ok  counters"):
        pytest.skip("this host has counters")
    result = kvm.run("vpmu run --kernel $guests/machine --report report.csv")
    assert {row["occupancy_bytes"] for row in rows(result.read("report.csv"))} == {"unavailable"}
