"""Run jobs on a Dask cluster of several hosts, break it in many ways, and print a Markdown table.

Each host is a network namespace of this machine, on a switch that leads nowhere else. That needs
Linux, iproute2 and root: ``sudo python -m benchmarks.cluster``. The exit status is 1 if any job
hangs, crashes, gives another result than on one machine, or is refused for the wrong reason.
"""

import argparse
import hashlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

import matchwise as mw
from benchmarks import events, load_impacts, pools
from matchwise.runtime.progress import listening
from matchwise.runtime.signals import unwinding_on_stop

WORKERS = ("worker1", "worker2")
HOSTS = ("scheduler", "client", *WORKERS)
ADDRESSES = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, start=1)}
HARDWARE_ADDRESSES = {host: f"02:00:00:00:00:{number:02}" for number, host in enumerate(HOSTS, 1)}
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"
SECONDS_UNTIL_HUNG = 240
SAME = "the same result"


@dataclass(frozen=True)
class Job:
    """``run(folder, client)`` gives a table. Failures strike a third of the way through ``step``.

    ``files(scale)`` gives the folder, for 1 or 10 times the usual size.
    """

    files: Callable
    run: Callable
    step: str


def meter_files(scale):
    return events.files(10_000 * scale, "date")


JOBS = {
    "events": Job(
        meter_files,
        lambda folder, client: events.study(folder, client=client).hourly,
        "Reading loads",
    ),
    "matching": Job(
        lambda scale: pools.pool_files("months", 2_000 * scale, 2_000_000 * scale),
        lambda folder, client: pools.on_disk(mw.Nearest(), folder, client).pairs,
        "Searching the pool",
    ),
    "load-impacts": Job(
        meter_files,
        lambda folder, client: load_impacts.study(folder, client=client).hourly,
        "Reading loads",
    ),
}


class Cluster(ExitStack):
    """The hosts and their processes, all of which are removed when the block ends."""

    def __init__(self):
        super().__init__()
        self.processes = {}
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def namespace(self, host):
        return f"matchwise-{os.getpid()}-{host}"

    def ip(self, host, words):
        line = ["ip", "-netns", self.namespace(host), *words.split()]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout

    def build(self):
        for host in ("switch", *HOSTS):
            subprocess.run(["ip", "netns", "add", self.namespace(host)], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", self.namespace(host)])
        self.ip("switch", "link add name hub up type bridge")
        for host in HOSTS:
            far_end = f"name eth0 address {HARDWARE_ADDRESSES[host]} netns {self.namespace(host)}"
            self.ip("switch", f"link add name {host} up master hub type veth peer {far_end}")
            self.ip(host, f"address add {ADDRESSES[host]}/24 dev eth0")
            self.ip(host, "link set dev eth0 up")
            self.ip(host, "link set dev lo up")
            # A host that had to ask for its neighbours would learn from the silence of a cut.
            for other in HOSTS:
                neighbour = f"{ADDRESSES[other]} lladdr {HARDWARE_ADDRESSES[other]}"
                self.ip(host, f"neighbour add {neighbour} dev eth0 nud permanent")

    def start(self, host, line, **streams):
        log = self.enter_context((self.scratch / f"{host}.log").open("w"))
        inside = ["ip", "netns", "exec", self.namespace(host), *map(str, line)]
        process = self.enter_context(subprocess.Popen(inside, stderr=log, text=True, **streams))
        self.callback(process.kill)
        self.processes[host] = process
        return process

    def start_dask(self, host, program, options, hidden_folder=None):
        line = [sys.executable, "-m", f"distributed.cli.dask_{program}", *options]
        line += ["--host", ADDRESSES[host], "--no-dashboard"]
        if hidden_folder is not None:
            hide = 'mount -t tmpfs none "$0" && exec "$@"'
            line = ["unshare", "--mount", "sh", "-c", hide, hidden_folder, *line]
        self.start(host, line)

    def signal(self, number, *hosts):
        for host in hosts:
            self.processes[host].send_signal(number)

    def cut(self, *hosts, seconds=None):
        """Drop every packet to and from the hosts, and tell neither side."""
        for host in hosts:
            self.ip("switch", f"link set dev {host} nomaster")
        if seconds is not None:
            time.sleep(seconds)
            for host in hosts:
                self.ip("switch", f"link set dev {host} master hub")

    def separate(self, *hosts):
        """Drop the packets between these hosts, which still reach all others."""
        for host in hosts:
            self.ip("switch", f"link set dev {host} type bridge_slave isolated on")

    def cost(self, of_client):
        of_workers = " and ".join(usage_of(self.processes[host].pid) for host in WORKERS)
        (port,) = json.loads(self.ip("switch", "-json -stats link show dev client"))
        received = port["stats64"]["tx"]["bytes"]
        return f"workers {of_workers}; client {of_client}; {received / 1e6:.0f} MB to the client"


def usage_of(pid):
    """A process's processor time and peak memory, its start-up included."""
    times = psutil.Process(pid).cpu_times()
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return f"{times.user + times.system:.1f} s, {int(peak[1]) * 1024 / 1e9:.2f} GB"


@dataclass(frozen=True)
class Scenario:
    """``strike(cluster)`` is a failure midway, and ``expected`` is part of how the job ends."""

    expected: str
    strike: Callable | None = None
    hides_files: bool = False
    separates_workers: bool = False


def interrupt_while_cut(cluster):
    cluster.cut("client")
    time.sleep(3)
    cluster.signal(signal.SIGINT, "client")


SCENARIOS = {
    "undisturbed": Scenario(SAME),
    "a worker killed": Scenario(SAME, lambda cluster: cluster.signal(signal.SIGKILL, "worker1")),
    "a worker's link cut for good": Scenario(SAME, lambda cluster: cluster.cut("worker1")),
    "a worker's link cut for 10 s": Scenario(
        SAME, lambda cluster: cluster.cut("worker1", seconds=10)
    ),
    "a worker's link cut for 40 s": Scenario(
        SAME, lambda cluster: cluster.cut("worker1", seconds=40)
    ),
    "workers that cannot reach each other": Scenario(
        "not answered the worker", separates_workers=True
    ),
    "a worker frozen": Scenario(
        "not answered the scheduler", lambda cluster: cluster.signal(signal.SIGSTOP, "worker1")
    ),
    "a worker without the files": Scenario("must see them at the same paths", hides_files=True),
    "every worker killed": Scenario(
        "no workers", lambda cluster: cluster.signal(signal.SIGKILL, *WORKERS)
    ),
    "every worker's link cut": Scenario("no workers", lambda cluster: cluster.cut(*WORKERS)),
    "the client's link cut for good": Scenario(
        "scheduler was lost", lambda cluster: cluster.cut("client")
    ),
    "the client's link cut for 10 s": Scenario(
        SAME, lambda cluster: cluster.cut("client", seconds=10)
    ),
    "the scheduler killed": Scenario(
        "scheduler was lost", lambda cluster: cluster.signal(signal.SIGKILL, "scheduler")
    ),
    "the scheduler frozen": Scenario(
        "scheduler was lost", lambda cluster: cluster.signal(signal.SIGSTOP, "scheduler")
    ),
    "Ctrl-C": Scenario("interrupted", lambda cluster: cluster.signal(signal.SIGINT, "client")),
    "Ctrl-C 3 s after the client's link is cut": Scenario("interrupted", interrupt_while_cut),
}


def checksum(table):
    return hashlib.sha256(table.write_csv().encode()).hexdigest()


def be_the_client(job, folder):
    """Run the job, halting once for the failure to strike, and print how it ended."""
    import distributed

    has_halted = False

    def halt_once(step, share_done):
        nonlocal has_halted
        if step == job.step and share_done >= 1 / 3 and not has_halted:
            has_halted = True
            print("halted", flush=True)
            input()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with distributed.Client(SCHEDULER, timeout=SECONDS_UNTIL_HUNG) as client:
        client.wait_for_workers(len(WORKERS))
    began = time.monotonic()
    try:
        with listening(halt_once):
            ending = checksum(job.run(Path(folder), SCHEDULER))
    except mw.MatchwiseError as error:
        ending = f"error: {error}"
    except KeyboardInterrupt:
        ending = "interrupted"
    print(json.dumps([ending, time.monotonic() - began, usage_of(os.getpid())]))


def play(name, folder, scenario, local_checksum):
    """Return how the job ended, the seconds from any strike to its exit, and what it cost."""
    with Cluster() as cluster:
        cluster.build()
        if scenario.separates_workers:
            cluster.separate(*WORKERS)
        cluster.start_dask("scheduler", "scheduler", [])
        for host in WORKERS:
            options = [SCHEDULER, "--nthreads=1", "--no-nanny"]
            options.append(f"--local-directory={cluster.scratch / host}")
            is_blind = scenario.hides_files and host == WORKERS[0]
            cluster.start_dask(host, "worker", options, folder if is_blind else None)
        line = [sys.executable, "-m", "benchmarks.cluster", name, "--client-for", folder]
        client = cluster.start("client", line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        if not select.select([client.stdout], [], [], SECONDS_UNTIL_HUNG)[0]:
            return "hung", SECONDS_UNTIL_HUNG, ""
        report = client.stdout.readline()
        struck = time.monotonic()
        try:
            if report == "halted\n":
                # The job goes on first, since a failure may take a while to play out.
                print(file=client.stdin, flush=True)
                if scenario.strike is not None:
                    scenario.strike(cluster)
            client.wait(SECONDS_UNTIL_HUNG)
        except subprocess.TimeoutExpired:
            return "hung", SECONDS_UNTIL_HUNG, ""
        seconds = time.monotonic() - struck
        if client.returncode:
            sys.stderr.write((cluster.scratch / "client.log").read_text())
            return "crashed", seconds, ""

        ending, whole_job, of_client = json.loads(client.stdout.read() or report)
        if scenario.strike is None:
            seconds = whole_job
        cost = cluster.cost(of_client) if scenario is SCENARIOS["undisturbed"] else ""
        return ending.replace(local_checksum, SAME), seconds, cost


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("-k", default="", help="only scenarios whose name matches this pattern")
    parser.add_argument("--large", action="store_true", help="ten times the usual size")
    parser.add_argument("--client-for", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client_for:
        be_the_client(JOBS[options.jobs[0]], options.client_for)
        return
    if sys.platform != "linux" or os.geteuid() != 0:
        parser.error("network namespaces need Linux, and root")

    unexpected = 0
    print("| Job | Failure | Ending | Seconds | Cost |\n|---|---|---|---|---|")
    for name in options.jobs or JOBS:
        folder = JOBS[name].files(10 if options.large else 1)
        local_checksum = checksum(JOBS[name].run(folder, None))
        for failure, scenario in SCENARIOS.items():
            if not re.search(options.k, failure):
                continue
            ending, seconds, cost = play(name, folder, scenario, local_checksum)
            if scenario.expected not in ending:
                unexpected += 1
                ending = f"UNEXPECTED: {ending}"
            print(f"| {name} | {failure} | {ending} | {seconds:.1f} | {cost} |", flush=True)
    sys.exit(1 if unexpected else 0)


if __name__ == "__main__":
    with unwinding_on_stop():
        main()
