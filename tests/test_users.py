"""Users who are not root, in the lab: the least rights for each feature, and what they cannot do to each other."""
import re

import pytest
from isolation import run_isolated
from scheduling import share

SHELL = r"""
paranoid=/proc/sys/kernel/perf_event_paranoid namespaces=/proc/sys/user/max_user_namespaces
trap "echo $(<$paranoid) >$paranoid; echo $(<$namespaces) >$namespaces
    chown $(stat -c %u:%g /dev/kvm) /dev/kvm; chmod $(stat -c %a /dev/kvm) /dev/kvm" EXIT
chgrp 108 /dev/kvm; chmod 660 /dev/kvm
mkdir -m 777 /run/work; cp $(which vpmu) $guests/{machine,load} /run/work
results=$PWD PATH=/run/work:/usr/sbin:/usr/bin guests=/run/work; cd /run/work
alice='setpriv --reuid 1001 --regid 1001 --groups 108' bob='setpriv --reuid 1002 --regid 1002 --groups 108'
"""
MACHINE = "vpmu run --memory 16M --kernel machine"
NICE = "--inh-caps +sys_nice --ambient-caps +sys_nice"
PERFMON = "--inh-caps +perfmon --ambient-caps +perfmon"
RESERVED = "vpmu run --memory 24M --kernel load --append 'spin lead=20 ms=100' --rt 2ms/10ms --no-background"


def run(lab, script, files=None):
    return run_isolated(lab, SHELL + script, files)


def lacks(doctor):
    return {line[4:25].strip() for line in doctor.splitlines() if line.startswith("no")}


@pytest.mark.parametrize(
    "paranoid, user, missing, works, refused",
    [
        (3, "$alice", {"counters", "perf_event_paranoid", "occupancy", "real-time rights"}, "--pmu none", ""),
        (1, "$alice", {"perf_event_paranoid", "real-time rights"}, "", "--rt 1ms/10ms"),
        (2, f"$alice {PERFMON}", {"real-time rights"}, "--report report.csv", "--cache-floor 1M"),
        (0, f"$alice {NICE}", set(), "--rt 1ms/10ms --cache-floor 1M", None),
    ],
)
def test_doctor_names_what_is_missing_and_the_rest_works(lab, paranoid, user, missing, works, refused):
    result = run(
        lab,
        f"""echo {paranoid} >$paranoid; {user} vpmu doctor >$results/doctor
        {user} {MACHINE} {works}; {user} {MACHINE} {refused or ""} || true""",
    )
    doctor = result.read("doctor")
    assert lacks(doctor) == missing, doctor
    assert result.out == "ready\n" * (2 if refused is None else 1), result
    assert result.err.removeprefix("vpmu: ")[:80] in doctor


def test_perf_in_a_guest_and_its_files_are_the_users(lab):
    result = run(
        lab,
        """echo 1 >$paranoid; echo 0 >$namespaces
        run() { $alice vpmu run --kernel /boot/elf-6.12 -- perf stat -x, -o counts -e instructions:u cat secret; }
        echo hidden >secret; chmod 600 secret
        $alice vpmu doctor | grep namespaces; run 2>&1 || true
        echo 99 >$namespaces; run || stat -c %u counts; cat counts""",
    )
    doctor, *_, refusal, owner = result.out.split("\n# started")[0].splitlines()
    assert doctor.startswith("no") and doctor[25:] in refusal and owner == "1001", result
    assert "Permission denied" in result.err and re.search(r"^\d{5,},,instructions", result.out, re.M)


@pytest.mark.parametrize("user", [f"$alice {NICE}", "prlimit --rtprio=49 --nice=20 $alice"])
def test_a_reservation_is_kept_and_given_back(lab, user):
    result = run(
        lab,
        f"""echo 1 >$paranoid; {user} {RESERVED} >$results/ran
        {user} {MACHINE} --append halt --rt 2ms/10ms >up & await test -s up
        kill -STOP $(pgrep -P $!); pkill -9 -x vpmu-accountant; await sh -c '! pgrep sched-guard'
        ps -Lo cls= $!""",
    )
    assert 0.19 <= share(result.read("ran")) <= 0.21
    assert set(result.out.split()) == {"TS"} and not result.err


ASK = """import socket, sys
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
name = sys.argv[2].replace("@", "\\0")
try:
    if sys.argv[1] == "hold":
        line.bind(name), line.listen(), print("held", flush=True)
        line = line.accept()[0]
    else:
        line.connect(name), line.send(b"\\2".ljust(int(name.split(".")[1]), b"\\0"))
    print("got", len(line.recv(1 << 20)))
except ConnectionError:
    print("got 0")
"""


def test_users_cannot_read_or_change_each_others_guests(lab):
    result = run(
        lab,
        f"""echo 0 >$paranoid; talk='/usr/bin/python3 -S ask.py'; cp $results/ask.py .
        $alice {MACHINE} --append halt --name secret >up & guest=$!; await test -s up
        name=$(grep -om1 '@vpmu/.*/1001' /proc/net/unix)
        $alice $talk ask $name; $bob $talk ask $name
        $bob vpmu report --format json >$results/seen 2>/dev/null
        $bob {NICE} vpmu attach --pid $guest --rt 1ms/10ms || true
        $bob {MACHINE} --name secret --report bob.csv; cat bob.csv >>$results/seen
        $alice vpmu report --format csv | grep -c secret; kill $guest; wait $guest || true
        await sh -c '! pgrep vpmu'
        $bob $talk hold $name >held & await test -s held
        $alice {MACHINE} || true; wait $!; cat held""",
        files={"ask.py": ASK},
    )
    own, *rest = result.out.splitlines()
    assert int(own.split()[1]) > 0 and rest == ["got 0", "ready", "1", "held", "got 0"], result
    assert result.read("seen").count("secret") == 1, "his own guest's one row"
    attach, squatted = result.err.splitlines()
    assert "cannot look into process" in attach and "another user holds" in squatted
