"""Scripts that have an accountant, processes and scratch files of their own, so that a leak shows."""
from hosts import PRELUDE

SHELL = r"""
mount -t tmpfs none /run; mount -t tmpfs none /dev/shm; export HOME=/run TMPDIR=/run
RANDOM=7
mkfifo never; exec 9<>never
nap() { read -rt "$1" -u 9 || true; }
# moment MICROSECONDS: waits for a random part of that.
moment() { local us=$((RANDOM * $1 / 32768)) t; printf -v t %d.%06d $((us / 1000000)) $((us % 1000000)); nap $t; }
# timed COMMAND...: leaves the microseconds that it took in $span.
timed() { local start=${EPOCHREALTIME/.}; "$@"; span=$((${EPOCHREALTIME/.} - start)); }
machine() { vpmu run --memory 16M --kernel $guests/machine "$@"; }

# All that vpmu holds on this host: threads, the accountant's descriptors, sockets, rows, mounts and files.
# The accountant keeps its warden once it has one.
census() {
    local process thread name
    for process in /proc/[0-9]*; do
        read -r name <$process/comm && [[ $name =~ vpmu|virtiofsd|sched-guard ]] || continue
        for thread in $process/task/*; do read -r name <$thread/comm; [[ $name == warden ]] || echo $name; done
    done
    while read -r _ _ _ _ _ _ _ name; do [[ -z $name ]] || echo $name; done </proc/net/unix
    echo "$(</proc/mounts)" /run/* /dev/shm/*
    [[ -e /proc/${accountant-none} ]] || return 0
    readlink /proc/$accountant/fd/* | tr -d 0-9 | sort
    vpmu report --format prometheus | grep -o 'vm="[^"]*"' | sort -u
}
# settle FILE: waits until the census is as in the file. Processes take a moment to end.
settle() {
    for _ in {1..100}; do census &>now || true; [[ $(<now) != "$(<$1)" ]] || return 0; nap 0.1; done
    diff $1 now >&2
}
# bystander OPTION...: starts a guest that has no part in the fault.
bystander() {
    census >nothing; mkfifo go
    vpmu run --name bystander --memory 24M --kernel $guests/load --append 'wait spin ms=1' \
        --report bystander.csv "$@" <>go >bystander 2>bystander.err &
    bystander=$!; await grep ready bystander
    [[ $* != *--rt* ]] || nap 0.4 # for the accountant to find its device threads
    accountant=$(pgrep -x vpmu-accountant); census >before
}
# The bystander still runs, with the same accountant. Nothing else is left, and nothing at all once it ends.
all_is_well() {
    settle before
    echo >go; wait $bystander; grep -q ran= bystander
    settle nothing
}
"""


def run_isolated(host, script, files=None):
    command = """((EUID == 0)) || as_root=--map-root-user
        exec unshare $as_root --net --pid --mount-proc --kill-child bash isolated"""
    return host.run(command, {**(files or {}), "isolated": PRELUDE + SHELL + script})
