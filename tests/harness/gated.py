"""Containers whose launches are gated, with no cluster: by the real agent, or by a test in its place."""

import mmap
import struct
import subprocess
import threading

from .limited import DRIVER, Container
from .programs import DAEMONS
from .waiting import until

OFF, OPEN, OBSERVED, BOUNDED, DRAINING, CLOSED = range(6)


class Control:
    """Stands for the agent. The layouts are those of docs/reference/records.md."""

    def __init__(self, box, gate):
        self.activity_path = box.folder / "activity"
        self.activity_path.write_bytes(bytes(65_600))
        (box.folder / "control").write_bytes(struct.pack("QI", 1, gate).ljust(2128, b"\0"))
        with (box.folder / "control").open("r+b") as file:
            self.control = mmap.mmap(file.fileno(), 0)
        self.stopped = threading.Event()
        self.heart = threading.Thread(target=self.beat)
        self.heart.start()
        box.cleanup.callback(self.die)

    def beat(self):
        count = 0
        while not self.stopped.wait(0.05):
            count += 1
            self.control[12:16] = struct.pack("I", count)

    def die(self):
        self.stopped.set()
        self.heart.join()

    def set_gate(self, gate):
        self.control[8] = gate

    def resize(self, mebibytes):
        self.control[16:24] = struct.pack("Q", mebibytes << 20)

    def activity(self, name):
        """Added up over the container's processes."""
        position = ["launches", "completions", "pulse", "in_flight", "waiting"].index(name)
        return sum(
            entry[position] for entry in struct.iter_unpack("8Q", self.activity_path.read_bytes()[64:])
        )


class SharedCard:
    """Containers on one card, named after the arguments, which are their terms for the agent's --gate."""

    def __init__(self, folder, cleanup, **terms):
        self.cleanup, self.boxes = cleanup, {}
        for name in terms:
            (folder / name).mkdir()
            box = self.boxes[name] = Container(folder / name, cleanup, state=folder / "cards")
            box.inside["GPUSLICE_SIM_CONTAINER"] = name
        self.observer = box.observer
        self.command = [
            DAEMONS / "gpuslice-agent",
            *(f"--gate={folder / name}:{it}" for name, it in terms.items()),
        ]

    def start_agent(self):
        agent = self.start(self.command, stdout=subprocess.PIPE, text=True)
        assert agent.stdout.readline() == "ready\n"
        return agent

    def start(self, command, **options):
        process = self.cleanup.enter_context(subprocess.Popen(command, **options))
        self.cleanup.callback(process.kill)
        return process

    def busy(self, name, *arguments):
        with (self.boxes[name].folder / "output").open("a") as output:
            return self.start([DRIVER / "busy", *arguments], env=self.boxes[name].inside, stdout=output)

    def output(self, name):
        return (self.boxes[name].folder / "output").read_text()

    def gate(self, name):
        return (self.boxes[name].folder / "control").read_bytes()[8]


def seconds_used(observer, name, card=0):
    """By the stand-in driver's own count."""
    return observer(f"microseconds_used({name!r}, {card})") / 1e6


def wait_for_split(observer, card=0, **percent):
    """Waits until the containers have split a second of the card's time like that, within 5 points."""

    def measure():
        before = {name: seconds_used(observer, name, card) for name in percent}

        def used():
            since = {name: seconds_used(observer, name, card) - before[name] for name in percent}
            return since if sum(since.values()) >= 1 else None

        got = until(used, "a second of the card's time")
        split = {name: 100 * seconds / sum(got.values()) for name, seconds in got.items()}
        assert all(abs(split[name] - percent[name]) <= 5 for name in percent), split
        return True

    until(measure, f"a split of {percent}")
