"""The guests in guest-tests/bare, which check the PMU from the inside."""
import pytest

MODELS = ["arch", "zen"]


def run_guest(host, name, options):
    result = host.run(f"vpmu run --memory 16M --kernel $guests/{name} {options}")
    lines = result.out.splitlines()
    assert lines and all(line.startswith("ok ") for line in lines), result


@pytest.mark.parametrize("model", MODELS)
def test_registers_on_this_kvm(kvm, model):
    run_guest(kvm, "registers", f"--pmu {model}")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["registers", "counting", "overflow", "overflow --append xapic"])
def test_in_the_lab(lab, model, name):
    run_guest(lab, name, f"--pmu {model}")
