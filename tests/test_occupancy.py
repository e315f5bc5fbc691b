"""Live cache accounting, against the lab's exact occupancy."""
import csv
import io
import json
import statistics

import pytest

CACHE = 4 << 20


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_follows_a_neighbour_that_starts_and_stops(lab):
    """The tenant is the only guest at first, which tells its owner number in the lab from the neighbour's."""
    result = lab.run(
        """look() { for _ in 1 2 3 4; do sleep 0.05; date +%s%N; workload lines; echo; done; }
        mkfifo go
        vpmu run --name tenant --report report.csv --interval 5ms -- sh -c 'touch up; workload walk 2048 0' &
        await test -e up; workload lines >first
        vpmu run --name neighbour -- sh -c 'touch waits; read x; timeout 0.25 workload walk 16384 0; read x' <>go &
        await test -e waits
        look; echo >go; look; sleep 0.1; look
        vpmu report --format json >live.json; vpmu report >live.txt"""
    )
    tenant = max((line.split() for line in result.read("first").splitlines()[1:]), key=lambda f: int(f[1]))[0]
    recorded = [row for row in rows(result.read("report.csv")) if row["vm"] == "tenant"]
    exact, errors = [], []
    for look in result.out.strip().split("\n\n"):
        time, *owners = look.splitlines()
        row = min(recorded, key=lambda row: abs(int(row["unix_ns"]) - int(time)))
        exact.append(int(dict(map(str.split, owners)).get(tenant, 0)))
        errors.append(abs(int(row["occupancy_bytes"]) - exact[-1]) / CACHE)
        print(exact[-1], row["occupancy_bytes"])
    print(f"mean error {statistics.mean(errors):.1%} of the cache")
    assert statistics.mean(errors) < 0.15
    assert [row["vm"] for row in json.loads(result.read("live.json"))] == ["host", "tenant", "neighbour"]
    assert "tenant" in result.read("live.txt")


def test_without_counters_occupancy_is_unavailable(kvm):
    if kvm.run("vpmu doctor").out.count("ok  counters"):
        pytest.skip("this host has counters")
    result = kvm.run("vpmu run --kernel $guests/machine --report report.csv")
    assert {row["occupancy_bytes"] for row in rows(result.read("report.csv"))} == {"unavailable"}
