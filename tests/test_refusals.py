"""Each mistake gets one line that names the value and the cause."""
import re

import pytest


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("run --kernel missing", ["missing", "No such file"]),
        ("run --kernel text", ["text", "kernel"]),
        ("run --kernel empty", ["empty"]),
        ("run --kernel cut", ["cut"]),
        ("run --kernel .", ["kernel ."]),
        ("run --kernel $guests/machine --initrd missing", ["missing", "No such file"]),
        ("run --kernel $guests/machine --disk missing", ["missing", "No such file"]),
        ("run --kernel $guests/machine --report no/dir.csv", ["no/dir.csv", "No such file"]),
        ("run --memory 12 -- true", ["12", "at least"]),
        ("run --memory lots -- true", ["lots", "not a size"]),
        ("run --cpus 0 -- true", ["0", "1 to 64"]),
        ("run --rt 20ms/10ms -- true", ["20ms/10ms", "longer than the period"]),
        ("run --rt 1us/10ms -- true", ["1us/10ms", "at least"]),
        ("run --rt 2/10 -- true", ["2/10", "units"]),
        ("run --pin 4000 -- true", ["4000"]),
        ("run --pmu z80 -- true", ["z80", "zen"]),
        ("run --pmu niagara -- true", ["niagara", "SPARC"]),
        ("events --pmu z80", ["z80", "niagara2"]),
        ("events --pmu skylake wings", ["wings", "vpmu events"]),
        ("run --interval 0ms -- true", ["0ms"]),
        ("run --colour -- true", ["--colour", "--help"]),
        ("run", ["nothing to run"]),
        ("report missing", ["missing", "No such file"]),
        ("report --format xml", ["xml", "json"]),
        ("fly", ["fly", "--help"]),
    ],
)
def test_refused(kvm, arguments, words):
    script = f"echo hello >text; : >empty; head -c 200 $guests/machine >cut; vpmu {arguments}"
    kvm.run(script, check=False).assert_refused(*words)


def test_doctor_and_run_name_the_same_missing_rights(lab):
    result = lab.run(
        """cp $(which vpmu) /tmp/vpmu; cd /tmp
        nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups /tmp/vpmu "$@" 2>&1 || true; }
        nobody doctor; nobody run --rt 1ms/10ms -- true; nobody run -- true; vpmu doctor | grep -c ^ok"""
    )
    *doctor, real_time, counters, good = result.out.splitlines()
    assert any("may not open /dev/kvm" in line for line in doctor)
    for refusal in (real_time, counters):
        assert any(refusal.removeprefix("vpmu: ")[:60] in line for line in doctor), refusal
    assert "CAP_SYS_NICE" in real_time and int(good) >= 9


def test_version(here):
    assert re.fullmatch(r"vpmu \d+\.\d+\.\d+\n", here.run("vpmu --version").out)


def test_every_subcommand_has_help_with_an_example(here):
    commands = re.findall(r"^  (\w+) ", here.run("vpmu --help").out, re.M)
    assert "run" in commands
    for words in [*commands, "run --cpus 2", "report file"]:
        assert re.search(rf"^Example: .*vpmu {words.split()[0]}", here.run(f"vpmu {words} --help").out, re.M)
