import functools
import os

import pytest
from hosts import Host, lab_launcher


@pytest.fixture(scope="session")
def labs(tmp_path_factory):
    """labs("--cpus 2") is a lab with those options. It boots on first use."""
    made = []

    @functools.cache
    def get(options):
        made.append(Host(tmp_path_factory.mktemp("lab"), lab_launcher(options)))
        return made[-1]

    yield get
    for host in made:
        host.close()


@pytest.fixture(scope="session")
def lab(labs):
    return labs("")


@pytest.fixture(scope="session")
def here(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("here"))
    yield host
    host.close()


@pytest.fixture(scope="session")
def kvm(request):
    """This host where it has KVM, and the lab where it has not."""
    return request.getfixturevalue("here" if os.access("/dev/kvm", os.R_OK | os.W_OK) else "lab")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        count = {kind: len(reporter.stats.get(kind, ())) for kind in ("passed", "failed", "error", "skipped")}
        if count["skipped"]:
            print(f"{count['skipped']} skipped, for the reasons above")
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed")
