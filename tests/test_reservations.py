"""Budgets, admission, cache floors and placement, in the lab."""
import re

import pytest
from scheduling import SHELL, figures, rows, share, total

IDLE = "vpmu run --memory 16M --kernel $guests/machine --append halt"
RECORD = "--report report.csv --interval 10s"


def run(lab, script):
    return lab.run(SHELL + script)


@pytest.mark.parametrize(
    "options, neighbour, least, most",
    [("", "hog", 0.19, 0.22), ("", "", 0.9, 1), ("--no-background", "", 0.19, 0.21)],
)
def test_budget_and_background(lab, options, neighbour, least, most):
    result = run(
        lab,
        f"""load a 'spin budget=2000 lead=40 ms=300' --rt 2ms/10ms {options} {RECORD}
        {neighbour}
        finish a""",
    )
    report = result.read("report.csv")
    assert least <= share(result.read("a")) <= most
    assert total(report, "a", "denied_periods") == 0
    assert total(report, "a", "used_ns") > 0.7 * total(report, "a", "budget_ns") > 0
    assert total(report, "a", "throttled_budget_ns") > 200e6


def test_background_yields_to_another_session_until_it_is_idle(lab):
    """SCHED_IDLE alone would take half of what the budget leaves."""
    result = run(
        lab,
        """setsid workload loop 100000000000 & hog=$!; trap "kill $hog 2>/dev/null || true" EXIT
        load a spin --rt 2ms/10ms; vcpu=$(dirname $(grep -l vcpu0 /proc/$!/task/*/comm))
        ran() { nap $1; read -r before _ <$vcpu/schedstat; nap 0.1; read -r after _ <$vcpu/schedstat; echo $((after - before)); }
        ran 0.35; kill $hog; ran 0.25""",
    )
    beside_hog, alone = map(int, result.out.split())
    assert 18e6 < beside_hog < 23e6 and alone > 90e6


def test_a_linux_guest_and_its_devices_beside_a_hog(lab):
    result = run(
        lab,
        """mkfifo /tmp/go
        vpmu run --rt 4ms/10ms -- sh -c 'echo up; read x; workload share 10 20' <>/tmp/go >/tmp/linux & guest=$!
        said /tmp/linux up; nap 0.1; ps -Lo comm=,cls= -C virtiofsd
        hog; echo >/tmp/go; until mapfile </tmp/linux; ((${#MAPFILE[@]} > 1)); do nap 0.02; done
        kill $hog; wait $guest; echo "${MAPFILE[1]}" """,
    )
    *daemon, least, mean = result.out.split()
    assert {"FF", "IDL"} & set(daemon)
    assert int(least) >= 3.8e6 and int(mean) < 4.6e6


@pytest.mark.parametrize("abuse", ["spin budget=2900 nap=3500", "sample", "hammer"])
def test_a_neighbour_cannot_take_a_budget(lab, abuse):
    result = run(
        lab,
        f"""load b '{abuse}' --rt 3ms/7ms
        load a 'spin budget=4000 lead=20 ms=140' --rt 4ms/10ms {RECORD}
        hog; finish a""",
    )
    assert share(result.read("a")) > 0.385 and figures(result.read("a"))["short"] == 0
    assert total(result.read("report.csv"), "a", "denied_periods") == 0


def test_a_sleeper_keeps_its_budget_for_when_it_wakes(lab):
    result = run(lab, "load a 'job period=10700 kib=64 ms=300' --rt 1ms/10ms; hog; finish a")
    assert figures(result.read("a"))["worst"] < 500


def test_denied_periods_are_reported(lab):
    result = run(
        lab,
        f"""load a spin --rt 2ms/10ms {RECORD}; nap 0.05
        chrt -f -p 48 $$; end=$((${{EPOCHREALTIME/.}} + 100000))
        while ((${{EPOCHREALTIME/.}} < end)); do :; done
        nap 0.03; kill $!; wait $! || true""",
    )
    assert 7 <= total(result.read("report.csv"), "a", "denied_periods") <= 12


def test_admission_is_shared_and_ends_with_the_guest(lab):
    result = lab.run(
        f"""{IDLE} --rt 6ms/10ms --pin 0 >first & await grep ready first
        {IDLE} --rt 6ms/10ms --pin 0 || true
        kill -9 $!; wait 2>/dev/null
        {IDLE} --rt 6ms/10ms --pin 0 >second & await grep ready second"""
    )
    assert "3ms/10ms would fit" in result.err


def test_of_commands_that_start_at_once_just_those_that_fit_are_admitted(lab):
    result = lab.run(
        f"""for i in 1 2 3 4; do {IDLE} --rt 4ms/10ms >>all 2>&1 & done
        answered() {{ (($(wc -l <all) == 4)); }}; await answered; cat all"""
    )
    assert result.out.count("ready") == 2 and result.out.count("1ms/10ms would fit") == 2


def test_another_users_reservations_are_respected(lab):
    rights = "+sys_nice,+perfmon,+sys_admin,+dac_override"
    result = lab.run(
        f"""{IDLE} --rt 6ms/10ms >first & await grep ready first
        setpriv --reuid 65534 --inh-caps {rights} --ambient-caps {rights} {IDLE} --rt 6ms/10ms""",
        check=False,
    )
    result.assert_refused("another user's reservations")


def test_admission_counts_measured_occupancy(lab):
    result = run(
        lab,
        f"""for kib in 16 6144; do
            load a$kib "walk kib=$kib" --rt 20ms/40ms; nap 0.25
            {IDLE} --rt 9ms/10ms 2>&1 || true; kill $!; wait $! || true
        done""",
    )
    small, large = (int(us) for us in re.findall(r"(\d+)us/10ms would fit", result.out))
    assert small > 3700 and large < 2800


def test_reservation_comes_back_after_the_accountant_is_killed(lab):
    result = run(
        lab,
        """load a 'spin lead=300 ms=200' --rt 2ms/10ms --no-background
        kill -9 $(pgrep -x vpmu-accountant); finish a""",
    )
    assert 0.19 <= share(result.read("a")) <= 0.21


@pytest.mark.parametrize(
    "options, words",
    [
        ("--cache-floor 3500K", ["3072K would fit"]),
        ("--cache-floor 12", ["12", "at least"]),
        ("--no-background", ["--rt"]),
    ],
)
def test_refused(lab, options, words):
    lab.run(f"{IDLE} {options}", check=False).assert_refused(*words)


def test_a_floor_throttles_only_the_evictor(lab):
    job = "'job kib=2048 think=5 ms=200' --rt 7ms/10ms"
    result = run(
        lab,
        f"""load alone {job}; wait $!
        load streamer 'walk kib=16384'; load friendly 'walk kib=256 think=5'; nap 0.1
        load exposed {job}; wait $!
        load floored {job} --cache-floor 2M {RECORD}; wait $!; cp /tmp/{{alone,exposed,floored}} .
        nap 0.02; vpmu report --format csv >after.csv""",
    )
    alone, exposed, floored = (
        figures(result.read(name))["worst"] for name in ("alone", "exposed", "floored")
    )
    assert exposed > 1.5 * alone and floored < 1.1 * alone
    streamer, friendly = (
        total(result.read("report.csv"), vm, "throttled_cache_ns") for vm in ("streamer", "friendly")
    )
    # The friendly guest's first refill can wait for one pass. After that, room is kept for it.
    assert streamer > 100e6 and friendly < 12e6
    assert total(result.read("after.csv"), "streamer", "throttled_cache_ns") == 0
    assert total(result.read("after.csv"), "streamer", "llc_misses") > 0


def test_cache_allocation_keeps_a_floor_in_place_of_throttling(lab):
    """Joining the group a second time would take a thread out of its monitoring group."""
    result = run(
        lab,
        f"""mount -t tmpfs fake /sys/fs; trap 'umount -l /sys/fs' EXIT; group=/sys/fs/resctrl/vpmu-best-effort
        mkdir -p $group /sys/fs/resctrl/info/L3; echo ffff >/sys/fs/resctrl/info/L3/cbm_mask
        touch $group/schemata; mkfifo $group/tasks; exec 8<>$group/tasks
        load streamer 'walk kib=16384'; cat /proc/$!/task/*/stat | grep vcpu0 | cut -d' ' -f1 >wanted
        load floored 'job kib=2048' --rt 7ms/10ms --cache-floor 2M {RECORD}; floored=$!
        load late 'job kib=64'; cat /proc/$!/task/*/stat | grep vcpu0 | cut -d' ' -f1 >>wanted
        nap 0.1; cp $group/schemata .; kill $floored; wait $floored || true
        while read -rt 0.01 -u 8; do echo $REPLY; done""",
    )
    assert result.read("schemata") == "L3:0=ff\n"
    assert result.out.split() == result.read("wanted").split()
    assert total(result.read("report.csv"), "streamer", "llc_misses") > 0
    assert total(result.read("report.csv"), "streamer", "throttled_cache_ns") == 0


def test_hungry_guests_get_a_cache_each_and_stay(labs):
    result = run(
        labs("--cpus 2 --domains 2"),
        """load light 'job kib=64'; light=$!
        load a 'walk kib=3072 think=2' --pin 1; load b 'walk kib=6144' --report report.csv; b=$!
        nap 0.6; cat /proc/{$b,$light}/task/*/status | grep -E '^(Name|Cpus_allowed_list)'; kill $b; wait $b || true""",
    )
    assert re.findall(r"vcpu0\nCpus_allowed_list:\s(\S+)", result.out) == ["0", "0-1"]
    assert {row["cache"] for row in rows(result.read("report.csv"), "b")[3:]} == {"0"}
