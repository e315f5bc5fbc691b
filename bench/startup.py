"""How long guests take to start, and what the monitor itself takes. See docs/benchmarks.md."""
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

BUILD = Path(shutil.which("vpmu") or ".").parent
KERNEL = os.environ.get("KERNEL") or str(
    max(Path("/boot").glob("vmlinuz-*"), key=lambda path: [int(n) for n in re.findall(r"\d+", path.name)])
)
QUIET = "console=ttyS0 quiet panic=-1 cryptomgr.notests"  # as vpmu boots it


def launch(command: list[str], word: str) -> tuple["subprocess.Popen[str]", float]:
    """Starts a command, and returns it with the seconds until it printed the word."""
    start = time.monotonic()
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    )
    if not process.stdout or not any(word in line for line in process.stdout):
        raise SystemExit(f"{command[0]} ended without printing '{word}'; see its messages above")
    return process, time.monotonic() - start


def seconds_to_init(command: list[str]) -> float:
    process, seconds = launch(command, "init-is-up")
    process.kill()
    process.wait()
    return seconds


def cpu_ms(pid: int, vcpus: bool = False) -> float:
    """Of a process's VCPU threads, which run the guest too, or of all its others."""
    tasks = [
        task
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text().startswith("vcpu") == vcpus
    ]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6


def private_mib(pid: int) -> float:
    """Guest memory is a shared file, so it is not among this."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def descendants(pid: int) -> list[int]:
    children = [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


def monitor(pid: int) -> list[int]:
    """With its deputy, which joins the account for it."""
    return [pid] + [
        each for each in descendants(pid) if Path(f"/proc/{each}/comm").read_text() == "vpmu-deputy\n"
    ]


def compare_boots() -> None:
    Path("root").mkdir(exist_ok=True)
    shutil.copy("/bin/busybox", "root")
    Path("root/init").write_text("#!/busybox sh\necho init-is-up\n/busybox sleep 99\n")
    Path("root/init").chmod(0o755)
    subprocess.run(
        "find . | busybox cpio -o -H newc >../initrd 2>/dev/null", shell=True, cwd="root", check=True
    )
    vpmu = ["vpmu", "run", "--kernel", KERNEL, "--initrd", "initrd", "--append", "quiet"]
    first, ours = seconds_to_init(vpmu), seconds_to_init(vpmu)
    print(f"launch to /init: {ours:.2f} s ({first:.2f} s the first time, which unpacks the kernel)")
    for machine in ("pc", "microvm"):
        options = (
            f"-enable-kvm -cpu host -M {machine} -m 512M -nodefaults -display none -serial stdio -no-reboot"
        )
        theirs = seconds_to_init(
            ["qemu-system-x86_64", *options.split(), "-kernel", KERNEL, "-initrd", "initrd", "-append", QUIET]
        )
        print(f"  QEMU {machine}: {theirs:.2f} s, so {ours / theirs:.2f}x (goal 0.5x)")
    start = time.monotonic()
    subprocess.run(["vpmu", "run", "--kernel", KERNEL, "--", "true"], stdin=subprocess.DEVNULL, check=True)
    print(f"vpmu run -- true: {time.monotonic() - start:.2f} s")
    process, _ = launch(["vpmu", "run", "--kernel", KERNEL, "--", "sh", "-c", "echo up; sleep 99"], "up")
    both = monitor(process.pid)
    helpers = [each for each in descendants(process.pid) if each not in both]
    print(f"  private memory {sum(map(private_mib, both)):.1f} MiB (goal 2.5)")
    print(f"  virtiofsd: {sum(map(private_mib, helpers)):.1f} MiB, {sum(map(cpu_ms, helpers)):.0f} CPU-ms")
    process.terminate()
    process.wait()


def measure_monitor() -> None:
    """With a guest that halts at once. The first run warms the page cache and keeps the accountant up."""
    command = ["vpmu", "run", "--kernel", str(BUILD / "guests/machine"), "--append", "halt", "--cpus"]
    running = [launch([*command, "1"], "ready")[0]]
    for cpus in (1, 8, 64):
        process, _ = launch([*command, str(cpus)], "ready")
        time.sleep(0.05)
        both = monitor(process.pid)
        print(f"{cpus} VCPUs: monitor {sum(map(cpu_ms, both)):.1f} CPU-ms (goal 4),", end=" ")
        print(f"VCPU threads {cpu_ms(process.pid, True):.1f}, {sum(map(private_mib, both)):.2f} MiB private")
        running.append(process)
    for process in running:
        process.terminate()
        process.wait()


if __name__ == "__main__":
    measure_monitor()
    compare_boots()
