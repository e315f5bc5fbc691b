"""A short run of each fuzz target from a fixed seed. `make fuzz` is the long one."""
import re
import shlex

import pytest
from hosts import BUILD, ROOT

pytestmark = pytest.mark.xdist_group("fuzz")


@pytest.mark.parametrize("target", sorted(path.stem for path in ROOT.glob("tests/fuzz/*.c")))
def test_survives(here, target):
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    make = shlex.join(["make", "-s", "-C", str(ROOT), f"BUILD={build}", f"fuzz-{target}"])
    result = here.run(f"MAKEFLAGS= {make} FUZZ_SECONDS=1 FUZZ_OPTIONS=-seed=1 FUZZ_CORPUS=$PWD")
    assert re.search(r"^Done \d+ runs", result.err, re.M), result
    assert any((result.directory / target).iterdir()), "no input reached new code"
