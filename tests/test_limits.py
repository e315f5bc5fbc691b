"""The limits in docs/running.md, each tried with little memory and little CPU time to spend."""
import re

import pytest
from isolation import run_isolated
from scheduling import figures

CAP = "ulimit -v 1048576 -t 5"
MACHINE = "run --pmu none --memory 16M --kernel $guests/machine"
HEADER = "echo time_ns,vm,vcpu,llc_misses"


@pytest.mark.parametrize(
    "command, words",
    [
        (f"vpmu {MACHINE} --cpus 65", ["65", "1 to 64"]),
        (f"vpmu {MACHINE} --memory 9000T", ["9000T", "only"]),
        (f"vpmu {MACHINE} --memory 1G", ["1G", "--memory"]),
        (f"ulimit -f 1024; vpmu {MACHINE}", ["16M", "ulimit -f"]),
        (f"vpmu {MACHINE} --kernel huge", ["huge", "not a bzImage"]),
        (f"vpmu {MACHINE} --kernel larger", ["larger", "100G"]),
        (f"vpmu {MACHINE} --kernel /dev/zero", ["/dev/zero", "not a regular file"]),
        (f"vpmu {MACHINE} --initrd huge", ["huge", "does not fit"]),
        (f"vpmu {MACHINE} --initrd larger", ["larger", "100G"]),
        (f"vpmu {MACHINE} --append $(printf %070000d 0)", ["--append", "65536"]),
        (f"vpmu {MACHINE} --name $(printf %064d 0)", ["--name", "63"]),
        (f"vpmu {MACHINE} --pin 0-99999999999999999999", ["--pin", "not among"]),
        (f"vpmu {MACHINE} --interval 99us", ["99us", "100us"]),
        ("vpmu report larger", ["line 1", "65536"]),
        ("vpmu report <(yes)", ["no header"]),
        (f"vpmu report <({HEADER}; echo '\"'; yes)", ["line 2", "65536"]),
        ("vpmu report <(echo time_ns,$(seq -s, 256))", ["256 columns"]),
        (f"vpmu report <({HEADER}; seq 1 inf | sed 's/.*/1,vm&,0,1/')", ["50000 VCPUs"]),
        (f"vpmu replay --llc 1G <({HEADER}; seq 1 inf | sed 's/.*/1,vm&,0,1/')", ["16384 VCPUs"]),
    ],
)
def test_refused(kvm, command, words):
    script = f"truncate -s 500M huge; truncate -s 100G larger; trap 'rm huge larger' EXIT\n({CAP}; {command})"
    kvm.run(script + " >/dev/null", check=False).assert_refused(*words)


def test_a_users_guests_have_512_vcpus_in_all(kvm):
    result = run_isolated(
        kvm,
        f"""{CAP}
        for i in {{1..8}}; do vpmu {MACHINE} --cpus 64 --append halt >up$i & await test -s up$i; done
        vpmu {MACHINE} || kill $!; wait $! || vpmu {MACHINE} --cpus 64""",
    )
    assert result.out == "ready\n" and re.fullmatch("vpmu: .*more than 512 VCPUs.*\n", result.err), result


def test_a_guest_that_asks_for_an_interrupt_at_every_instruction_takes_only_its_share(lab):
    """The host's limit on sampling stays where it was, a neighbour gets half the CPU, and the guest can be ended."""
    result = run_isolated(
        lab,
        f"""{CAP}; rate=$(sysctl -n kernel.perf_event_max_sample_rate)
        vpmu run --memory 24M --kernel $guests/load --append sample >up & await test -s up
        vpmu run --memory 24M --kernel $guests/load --append 'spin ms=80'
        kill $!; wait $! || echo status=$?; test $rate = $(sysctl -n kernel.perf_event_max_sample_rate)""",
    )
    found = figures(result.out)
    assert found["ran"] > 0.4 * found["of"] and found["status"] == 143
