"""What the tests of scheduling and attaching share."""
import csv
import io
import re

SHELL = """
# These use only builtins, at real-time priority, so that a hog does not starve them.
mkfifo /tmp/never$$; exec 9<>/tmp/never$$
nap() { read -rt "$1" -u 9 || true; }
said() { until [[ -e $1 && $(<"$1") == *"$2"* ]]; do nap 0.02; done; }
# load NAME ARGUMENTS OPTION...: starts guests/load, which prints to /tmp/NAME, and waits for it to boot.
load() {
    rm -f /tmp/$1; vpmu run --name "$1" --memory 24M --kernel $guests/load --append "$2" "${@:3}" >/tmp/$1 &
    said /tmp/$1 ready
}
# finish NAME: waits for its figures, ends every job, and leaves the figures in the file NAME.
finish() { said /tmp/$1 =; kill ${hog-} 2>/dev/null || true; nap 0.01; kill $(jobs -p) 2>/dev/null || true; wait; cp /tmp/$1 .; }
hog() { nice -n -20 workload loop 100000000000 & hog=$!; }
# classes PID: the policy, priority and state of each thread, by name.
classes() { ps -Lo comm=,cls=,rtprio=,state= -p "$1"; }
chrt -R -f -p 1 $$
"""


def figures(text):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", text)}


def share(text):
    return figures(text)["ran"] / figures(text)["of"]


def rows(text, vm):
    return [row for row in csv.DictReader(io.StringIO(text)) if row["vm"] == vm]


def total(text, vm, column):
    return sum(int(row[column] or 0) for row in rows(text, vm))
