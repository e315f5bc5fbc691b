"""The places where a test's commands run: this machine, and the lab."""
import itertools
import os
import select
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("VPMU_BUILD", ROOT / "build"))
VPMU = BUILD / "vpmu"
GUESTS = BUILD / "guests"
WORKLOAD = BUILD / "workload"
SANITIZED = VPMU.exists() and b"vpmu-finding" in VPMU.read_bytes()
# What tests/sanitize/options.c has the sanitizers write. The accountant ends a moment after its last guest.
COLLECT = "sleep 0.2; cat /dev/shm/vpmu-finding.* >.findings 2>/dev/null; rm -f /dev/shm/vpmu-finding.*; "
# Only there to end a hang: the lab's speed varies with the machine.
PATIENCE = 600
PRELUDE = f"""set -e -o pipefail
export PATH=$PWD:{shlex.quote(str(BUILD))}:$PATH guests={shlex.quote(str(GUESTS))}
await() {{ until "$@" >/dev/null 2>&1; do sleep 0.02; done; }}
"""


class Result:
    """What a script printed, and the directory in which it ran."""

    def __init__(self, directory, status):
        self.directory, self.status = directory, status
        self.out, self.err = self.read(".out"), self.read(".err")

    def read(self, name):
        return (self.directory / name).read_text(errors="replace")

    def __repr__(self):
        return f"status {self.status} in {self.directory}\n{self.out}\n{self.err}"

    def assert_refused(self, *words):
        assert self.status != 0 and self.err.count("\n") == 1 and not self.out, self
        assert all(word in self.err for word in words), self


class Host:
    """A shell that stays up between tests. Each script gets a new directory, and its processes end with it."""

    def __init__(self, directory, launcher=()):
        self.directory, self.launcher = directory, launcher
        self.numbers = itertools.count()
        self.shell = None

    def run(self, script, files=None, check=True):
        directory = self.directory / str(next(self.numbers))
        directory.mkdir()
        if "workload" in f"{script}{files}":  # where a guest sees it too
            shutil.copy(WORKLOAD, directory)
        for name, text in {**(files or {}), ".script": PRELUDE + script}.items():
            (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = self._ask(
            f"cd {shlex.quote(str(directory))}; setsid bash .script </dev/null >.out 2>.err & wait $!; "
            f"status=$?; kill -9 -- -$! 2>/dev/null; {COLLECT if SANITIZED else ''}echo $status\n"
        )
        assert status, f"the script hung or its host died: {Result(directory, None)}"
        result = Result(directory, int(status))
        assert not SANITIZED or not result.read(".findings"), result.read(".findings")
        assert not check or result.status == 0, result
        return result

    def _ask(self, line):
        if not self.shell:
            pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)
            self.shell = subprocess.Popen([*self.launcher, "bash"], cwd=self.directory, **pipes)
        self.shell.stdin.write(line.encode())
        answer = select.select([self.shell.stdout], [], [], PATIENCE)[0] and self.shell.stdout.readline()
        if not answer:
            self.close()
        return answer

    def close(self):
        if self.shell:
            os.killpg(self.shell.pid, signal.SIGTERM)
            self.shell.communicate()
        self.shell = None


def lab_launcher(options):
    return (ROOT / "scripts/lab", *options.split())
