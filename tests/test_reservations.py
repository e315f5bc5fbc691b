"""Budgets and admission, in the lab."""
import pytest

IDLE = "vpmu run --memory 16M --kernel $guests/machine --append halt"


def test_budget_holds_beside_a_hog(lab):
    result = lab.run(
        """mkfifo go
        vpmu run --rt 2ms/10ms --pin 0 -- sh -c 'touch up; read x; workload share 10 50' <>go & guest=$!
        await test -e up
        nice -n -20 workload loop 100000000000 &
        echo >go; wait $guest"""
    )
    least, mean = (int(ns) / 1e6 for ns in result.out.split())
    assert least >= 1.9 and mean < 4


def test_admission_is_shared_and_ends_with_the_guest(lab):
    result = lab.run(
        f"""{IDLE} --rt 6ms/10ms --pin 0 >first & await grep ready first
        {IDLE} --rt 6ms/10ms --pin 0 || true
        kill -9 $!; wait 2>/dev/null
        {IDLE} --rt 6ms/10ms --pin 0 >second & await grep ready second"""
    )
    assert "3ms/10ms would fit" in result.err
