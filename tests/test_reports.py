"""`vpmu report` in each format, and recordings that end badly."""
import csv
import html.parser
import io
import json
import re
import shlex

import pytest
from walkers import TWO_CACHES, WALK

RECORDING = """\
time_ns,vm,vcpu,instructions,cycles,llc_references,llc_misses,occupancy_bytes,evicted_bytes,cache_bytes,\
interval_ns,budget_ns,used_ns,denied_periods,throttled_budget_ns,throttled_cache_ns
500000000,web,0,1000000,4000000,10000,1000,3145728,0,4194304,500000000,100000000,50000000,0,0,0
500000000,batch,0,,,,3000,1048576,0,4194304,500000000,,,,,
1000000000,web,0,1000000,4000000,10000,3000,1048576,2097152,4194304,500000000,100000000,100000000,2,1500000,0
1000000000,batch,0,,,,65000,3145728,0,4194304,500000000,,,,0,250000000
"""
NAMES = [
    '=cmd|"/c calc"!A1',
    "<script>alert(1)</script>&amp;",
    'a"b\\c\nd,e;f',
    "\x1b[2J\x07\x9b31m",
    " padded ",
    "'=quoted",
    "\t@tab",
    "数据库 é",
]


def report(here, form, text=RECORDING):
    result = here.run(f"vpmu report --format {form} in.csv", {"in.csv": text})
    return (result.directory / ".out").read_bytes().decode()


def recording_of(names):
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(["time_ns", "vm", "vcpu", "llc_misses", "occupancy_bytes", "evicted_bytes", "notes"])
    writer.writerows([1, "'" * name.startswith("'") + name, 0, 5, 64, 64, name] for name in names)
    return text.getvalue()


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def points(self, wanted):
        return [attributes["points"].split() for tag, attributes in self.elements if tag == wanted]


def test_table(here):
    heading, web, batch = (re.split(" {2,}", line) for line in report(here, "table").splitlines())
    assert dict(zip(heading, web, strict=True)) == {
        "VM": "web",
        "VCPU": "0",
        "OCCUPANCY": "1M",
        "OF CACHE": "25.0%",
        "MEAN": "2M",
        "MPKI": "2.00",
        "MISS RATE": "20.0%",
        "IPC": "0.25",
        "MISS B/S": "250K",
        "BUDGET": "75.0%",
        "DENIED": "2",
        "HELD:BUDGET": "1.5ms",
        "HELD:FLOOR": "0.0ms",
        "LOST B/S": "2M",
        "EVICTED BY": "batch/0 100%",
    }
    assert batch[heading.index("MPKI")] == "-" and batch[heading.index("HELD:FLOOR")] == "250.0ms"


def test_json_and_csv_agree_and_leave_the_unknown_out(here):
    web, batch = json.loads(report(here, "json"))
    assert (web["llc_misses"], web["mpki"], web["budget_use"], web["denied_periods"]) == (4000, 2, 0.75, 2)
    assert web["evicted_by"] == {"vm": "batch", "vcpu": 0, "share": 1} and batch["mpki"] is None
    for total, row in zip((web, batch), csv.DictReader(io.StringIO(report(here, "csv"))), strict=True):
        assert all(
            total[name] == (float(cell) if cell else None)
            for name, cell in row.items()
            if name not in ("vm", "source", "notes")
        )


def test_prometheus(here):
    lines = report(here, "prometheus").splitlines()
    assert 'vpmu_llc_misses_total{vm="batch",vcpu="0"} 68000' in lines
    assert 'vpmu_throttled_cache_seconds_total{vm="batch",vcpu="0"} 0.250000000' in lines
    assert not any(line.startswith('vpmu_instructions_total{vm="batch"') for line in lines)


def test_page_stands_alone_and_draws_what_was_held(here):
    text = report(here, "html")
    page = Page(text)
    assert not re.search(r"src=|href=|url\(|@import|<script", text)
    web, batch = page.points("polygon")
    assert web == ["0.0,60.0", "640.0,180.0", "640.0,240.0", "0.0,240.0"]
    assert batch[:2] == ["0.0,0.0", "640.0,0.0"] and [len(line) for line in page.points("polyline")] == [2, 0]


def test_page_of_a_long_recording_stays_small(here):
    rows = "".join(f"{time},vm{vm},0,1,{vm * 1000}\n" for time in range(5000) for vm in range(20))
    text = report(here, "html", "time_ns,vm,vcpu,llc_misses,occupancy_bytes\n" + rows)
    assert len(text) < 100_000 and len(Page(text).points("polygon")) == 10


def test_names_stay_text(here):
    text = recording_of(NAMES)
    assert [total["vm"] for total in json.loads(report(here, "json", text))] == NAMES

    saved = report(here, "csv", text)
    assert not any(
        cell.startswith(tuple("=+-@\t\r")) for row in csv.reader(io.StringIO(saved)) for cell in row
    )
    assert [total["vm"] for total in json.loads(report(here, "json", saved))] == NAMES

    table = report(here, "table", text).splitlines()
    assert len(table) == len(NAMES) + 1 and all(line.isprintable() for line in table)

    page = Page(report(here, "html", text))
    assert NAMES[1] in page.texts and "\\x1b[2J\\x07\\xc2\\x9b31m" in page.texts
    assert "script" not in dict(page.elements)

    metrics = report(here, "prometheus", text)
    here.run("promtool check metrics <metrics", {"metrics": metrics})
    assert r'{vm="a\"b\\c\nd,e;f",' in metrics


@pytest.mark.parametrize("form", ["table", "json", "prometheus", "html"])
def test_a_name_that_is_not_utf8_is_spelled_out(here, form):
    assert "xe9" in report(here, form, b"time_ns,vm,vcpu,llc_misses\n1,caf\xe9,0,1\n")


@pytest.mark.parametrize("form", ["table", "csv", "json", "prometheus", "html"])
def test_a_recording_with_no_rows(here, form):
    assert "nan" not in report(here, form, "time_ns,vm,vcpu,llc_misses\n")


def test_a_recording_survives_kill(kvm):
    name = 'killed, "=x"'
    result = kvm.run(
        f"""{WALK}
        walk {shlex.quote(name)} 0 0 --report run.csv --interval 1ms
        await sh -c 'test $(grep -c killed run.csv) -gt 20'; deputy=$(pgrep -P $!)
        kill -9 $!; wait $! 2>/dev/null || true; await sh -c "! ps -o state= $deputy | grep -v Z"
        vpmu replay --llc 4M run.csv"""
    )
    names = [row["vm"] for row in csv.DictReader(io.StringIO(result.out))]
    assert names.count(name) > 20 and len(names) == result.read("run.csv").count("\n") - 1


@pytest.mark.xdist_group("occupancy")
def test_a_full_disk_stops_the_recording_and_not_the_guest(labs):
    result = labs(TWO_CACHES).run(
        f"""{WALK}
        mkdir /tmp/small; mount -t tmpfs -o size=4k none /tmp/small
        walk writer 0 0 --report /tmp/small/run.csv --interval 1ms 2>warning
        await test -s warning; cp /tmp/small/run.csv .; umount -l /tmp/small
        vpmu report --format prometheus; vpmu report run.csv"""
    )
    (warning,) = result.read("warning").splitlines()
    assert "No space left" in warning and "the guest goes on" in warning
    assert 'vm="writer"' in result.out and result.read("run.csv").endswith("\n") and not result.err


def test_a_recording_without_occupancy_points_to_replay(here):
    bare = "time_ns,vm,vcpu,llc_misses\n1,web,0,55\n"
    assert "vpmu replay" in here.run("vpmu report in.csv", {"in.csv": bare}).err
    assert not here.run("vpmu replay --llc 4M in.csv | vpmu report -", {"in.csv": bare}).err
