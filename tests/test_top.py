"""`vpmu top` in a real terminal, and the other live views, of guests in the lab."""
import re

import pytest
from walkers import TWO_CACHES, WALK

pytestmark = pytest.mark.xdist_group("occupancy")

SCRIPT = rf"""{WALK}
walk big 0 16384 --cpus 2
walk small 0 8192
walk $'zz\e[2J' 0 0
tmux() {{ LC_ALL=C.UTF-8 command tmux -f /dev/null -S /tmp/top.socket "$@"; }}
shows() {{ tmux capture-pane -p >screen; grep -q "$1" screen; }}
look() {{ name=$1 text=$2; shift 2; tmux send-keys "$@"; await shows "$text"; cp screen $name; }}
trap 'tmux kill-server' EXIT
tmux new-session -d -x 80 -y 12 'vpmu top --interval 50ms; echo ended $?; read x'
look first big/0 o
look by-name 'name, reversed' n r
look by-vm 'by VM, sorted by mpki$' v m r
look scrolled estimate:lru Right Right Right Right Right Right Right
look last 'ended 0' q
vpmu report --format prometheus >metrics.1; vpmu report --format prometheus >metrics.2
"""


@pytest.fixture(scope="module")
def screens(labs):
    return labs(TWO_CACHES).run(SCRIPT)


def names(screen):
    return [line.split()[0] for line in screen.splitlines()[2:-1] if line]


def test_shows_each_vcpu_and_its_evictor(screens):
    screen = screens.read("first")
    assert all(
        heading in screen for heading in ("OCCUPANCY", "MPKI", "IPC", "MISS B/S", "EVICTED BY")
    ), screen
    assert re.search(r"^big +0 \[#{3,} *\] +[\d.]+M ", screen, re.M), screen
    assert re.search(r"^small .* big/0 \d+%", screen, re.M), screen
    bars = [line.count("#") for line in screen.splitlines()[2:-1]]
    assert bars == sorted(bars, reverse=True)


def test_keys_sort_group_and_scroll(screens):
    assert names(screens.read("by-name")) == [r"zz\x1b[2J", "small", "host", "host", "big", "big"]
    by_vm = names(screens.read("by-vm"))
    assert sorted(by_vm[:2]) == ["big", "small"] and by_vm.count("big") == 1
    assert "big" in names(screens.read("scrolled")) and "OCCUPANCY" not in screens.read("scrolled")


def test_live_counters_pass_promtool_and_rise(screens, here):
    here.run("promtool check metrics <metrics", {"metrics": screens.read("metrics.1")})
    pattern = r'vpmu_llc_misses_total\{vm="big",vcpu="0"\} (\d+)'
    first, second = (int(re.search(pattern, screens.read(f"metrics.{n}"))[1]) for n in (1, 2))
    assert second > first > 100_000


@pytest.mark.parametrize(
    "arguments, words",
    [("", ["terminal", "vpmu report"]), ("--sort age", ["age", "mpki"]), ("--interval 1", ["unit"])],
)
def test_refused(here, arguments, words):
    here.run(f"vpmu top {arguments}", check=False).assert_refused(*words)
