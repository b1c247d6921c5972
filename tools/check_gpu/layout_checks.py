"""Compares the MIG devices and links that the agent reads with nvidia-smi's. Nothing here changes a card."""

import re
import shutil
import subprocess
from collections.abc import Callable

from .rig import AGENT, Bench, NotRunError, Verdict


def output_of(*command: str) -> str:
    if not shutil.which(command[0]):
        raise NotRunError((None, f"{command[0]} is not installed"))
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def first_difference(ours: dict[str, str], theirs: dict[str, str]) -> str:
    for key in sorted(ours.keys() | theirs.keys()):
        our, their = ours.get(key, "nothing"), theirs.get(key, "nothing")
        if our != their:
            return f"for {key} the agent has {our}, and nvidia-smi {their}"
    return ""


def check_mig_devices(_: Bench) -> Verdict:
    theirs, card = {}, ""
    for line in output_of("nvidia-smi", "-L").splitlines():
        if parent := re.match(r"GPU (\d+):", line):
            card = parent[1]
        elif device := re.match(r"\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: (\S+)\)", line):
            theirs[f"{card}:{device[2]}"] = f"{device[1]} {device[3]}"
    listed = re.findall(r"^card (\d+:\d+): (\S+), .* (\S+)$", output_of(AGENT, "--list-cards"), re.MULTILINE)
    ours = {number: f"{profile} {uuid}" for number, uuid, profile in listed}
    if not ours and not theirs:
        return None, "no card has a MIG device"
    difference = first_difference(ours, theirs)
    return not difference, difference or f"all {len(ours)} agree"


def links_of_smi(cards: set[str]) -> dict[str, str]:
    """Its table has tabs between the cells, and also has network cards and the CPUs."""
    text = re.sub(r"\x1b\[\d*m", "", output_of("nvidia-smi", "topo", "-m"))
    header, *rows = [
        [cell.strip() for cell in line.split("\t") if cell.strip()] for line in text.splitlines()
    ] or [[]]
    links = {}
    for name, *cells in filter(None, rows):
        if (card := name.removeprefix("GPU")) not in cards:
            continue
        for heading, cell in zip(header, cells, strict=False):
            if heading == "NUMA Affinity" and cell.isdigit():
                links[f"the NUMA node of card {card}"] = cell
            elif (other := heading.removeprefix("GPU")) in cards - {card}:
                links[f"cards {card} and {other}"] = cell
    return links


def check_links(_: Bench) -> Verdict:
    listing = output_of(AGENT, "--list-cards")
    cards = set(re.findall(r"^card (\d+): ", listing, re.MULTILINE))
    ours = {}
    for card, facts in re.findall(r"^links of card (\d+): (.*)$", listing, re.MULTILINE):
        for node in re.findall(r"NUMA node (\d+)", facts):
            ours[f"the NUMA node of card {card}"] = node
        for link, other in re.findall(r"(\S+) to (\d+)", facts):
            # Where there is NVLink, nvidia-smi does not show the PCIe path.
            ours[f"cards {card} and {other}"] = link.partition("/")[0].replace("BOARD", "PIX")
    theirs = links_of_smi(cards)
    if not ours and not theirs:
        return None, "neither the agent nor nvidia-smi shows a link or a NUMA node"
    difference = first_difference(ours, theirs)
    return not difference, difference or f"all {len(ours)} links and NUMA nodes agree"


CHECKS: dict[str, Callable[[Bench], Verdict]] = {"MIG devices": check_mig_devices, "links": check_links}
