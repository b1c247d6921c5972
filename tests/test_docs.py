"""The manual's links lead somewhere, and its reference pages list all that the programs and the chart have.

These tests need no cluster. Each scan first asserts that it has found a plausible set, so that a change of
format cannot turn a test into one that always passes.
"""

import re
from collections import Counter

import pytest

from harness.cluster import ROOT
from harness.programs import BIN, run

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md", *sorted(DOCS.rglob("*.md"))]
FLAGS_PAGE = DOCS / "reference/command-line.md"
NAMES_PAGE = DOCS / "reference/annotations-labels-events.md"
# The heading under which the reference has each program's flags.
PROGRAMS = {
    "gpuslice-scheduler": "gpuslice-scheduler",
    "gpuslice-agent": "gpuslice-agent",
    "kubectl-gpuslice": "kubectl gpuslice",
    "kubectl-inspect-gpushare": "kubectl inspect gpushare",
}


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def sections(page):
    """The text under each second-level heading."""
    _, *parts = re.split(r"^## (.*)\n", page.read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def first_column(page):
    """What the page's tables have in backquotes in their first column."""
    cells = re.findall(r"^\|([^|]*)\|", prose(page), re.MULTILINE)
    return set(re.findall(r"`([^`]+)`", " ".join(cells)))


@pytest.fixture(scope="module")
def sources():
    """The text of each source file that is not a unit test."""
    paths = [path for pattern in ("*.cc", "*.h") for path in (ROOT / "src").rglob(pattern)]
    assert len(paths) > 100
    return [path.read_text() for path in paths if not path.stem.endswith("_test")]


def find_in(texts, pattern):
    return {found for text in texts for found in re.findall(pattern, text)}


def test_every_link_and_anchor_resolves():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert len(found) > 200
    assert sum(bool(anchor) for _, _, anchor in found) > 100
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page, target, anchor in found
        if not target.exists() or (anchor and (target not in PAGES or anchor not in anchors(target)))
    ]
    assert broken == []


def test_every_page_and_picture_can_be_reached_from_the_readme():
    files = {path for path in DOCS.rglob("*") if path.is_file()} | set(PAGES)
    assert len(files) > 20
    reached, unread = {README}, [README]
    while unread:
        new = {target for target, _ in links(unread.pop())} - reached
        reached |= new
        unread += new.intersection(PAGES)
    assert files - reached == set()


def test_every_page_that_the_chart_and_the_tools_name_exists():
    paths = [path for folder in ("chart", "bench", "tools") for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in paths if path.is_file() and path.suffix != ".pyc"]
    named = find_in(texts, r"\bdocs/[\w/-]+\.md")
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def help_of(program, *command):
    result = run(program, *command, "--help")
    assert result.returncode == 0
    return result.stdout


def flags_in(help_text):
    """Those that start an entry. A description, which may name another flag, is indented further."""
    flags = set(re.findall(r"^ {2,10}(?:-\w, +)?(--[\w-]+)", help_text, re.MULTILINE))
    assert {"--help", "--version", "--kubeconfig"} <= flags
    return flags - {"--help", "--version"}


def flags_documented_in(text):
    return set(re.findall(r"`(--[\w-]+)[` ]", text))


def test_the_reference_covers_every_program():
    completer = "kubectl_complete-gpuslice"  # Only kubectl calls it.
    assert {path.name for path in BIN.iterdir()} - {completer} == set(PROGRAMS)


@pytest.mark.parametrize(("program", "heading"), PROGRAMS.items())
def test_the_reference_lists_every_flag(program, heading):
    assert flags_in(help_of(program)) - flags_documented_in(sections(FLAGS_PAGE)[heading]) == set()


def test_the_reference_lists_every_subcommand_with_its_flags():
    top = help_of("kubectl-gpuslice")
    commands = re.findall(r"^  ([a-z][\w-]*) ", top.partition("SUBCOMMANDS:")[2], re.MULTILINE)
    assert {"status", "explain", "doctor", "simulate"} <= set(commands)
    own = {command: flags_in(help_of("kubectl-gpuslice", command)) - flags_in(top) for command in commands}
    assert "--canary" in own["doctor"]

    rows = re.findall(r"^\|([^|]*)\|([^|]*)\|", sections(FLAGS_PAGE)["kubectl gpuslice"], re.MULTILINE)
    for command, flags in own.items():
        cells = [second for first, second in rows if re.search(f"`{command}[` ]", first)]
        assert cells, f"no row for {command}"
        assert flags - flags_documented_in(" ".join(cells)) == set(), command


def chart_values():
    """The dotted name of each value. Kubernetes's own `resources` block counts as one."""
    names, parents = set(), []
    text = (ROOT / "chart/values.yaml").read_text()
    for indent, key in re.findall(r"^( *)(\w+):", text, re.MULTILINE):
        parents[len(indent) // 2 :] = [key]
        if "resources" not in parents[:-1]:
            names.discard(".".join(parents[:-1]))
            names.add(".".join(parents))
    return names


def test_the_reference_lists_exactly_the_charts_values():
    values = chart_values()
    assert {"mode", "agent.resources", "webhook.certManager.enabled"} <= values
    assert len(values) > 50
    assert first_column(DOCS / "reference/helm-values.md") == values


def test_the_reference_lists_exactly_the_metrics(sources):
    metrics = find_in(sources, r'"(gpuslice_\w*[a-z])"')
    # A name can also be a prefix plus the first argument of the lambda that adds the prefix.
    composed = r'(?s)auto (\w+) = \[[^;]*?"(gpuslice_\w+_)" \+(.*?)\n\}'
    prefixes = set()
    for function, prefix, rest in find_in(sources, composed):
        prefixes.add(prefix)
        metrics |= {prefix + end for end in re.findall(rf'\b{function}\(\s*"(\w+)"', rest)}
    assert prefixes == find_in(sources, r'"(gpuslice_\w+_)"'), "the scan cannot follow a composed name"
    assert {"gpuslice_ready", "gpuslice_card_healthy", "gpuslice_cluster_cards"} <= metrics
    assert len(metrics) > 20
    assert first_column(DOCS / "reference/metrics.md") == metrics


def test_the_runbook_has_an_entry_for_exactly_the_charts_alerts():
    texts = [path.read_text() for path in (ROOT / "chart").rglob("*.yaml")]
    alerts = find_in(texts, r"- alert: (\w+)")
    assert len(alerts) > 5
    entries = sections(DOCS / "tasks/runbook.md")
    assert set(entries) == alerts
    assert [alert for alert, text in entries.items() if "kubectl" not in text] == []


def test_the_reference_lists_exactly_the_annotations_and_labels(sources):
    resources = {"gpuslice.io/memory", "gpuslice.io/gpus", "gpuslice.io/compute"}
    keys = find_in(sources, r'"(gpuslice\.io/[\w-]+)"') - resources
    assert {"gpuslice.io/cards", "gpuslice.io/use-models", "gpuslice.io/gpu-pod"} <= keys
    assert len(keys) > 15
    listed = {name.partition("=")[0] for name in first_column(NAMES_PAGE) if name.startswith("gpuslice.io/")}
    assert listed == keys


def test_the_reference_lists_exactly_the_events(sources):
    reason = r"GPUs?[A-Z][a-z]\w*"
    reasons = find_in(sources, f'"({reason})"')
    assert {"GPUUnavailable", "GPUsUnavailable", "GPUXid"} <= reasons
    assert len(reasons) > 15
    assert {name for name in first_column(NAMES_PAGE) if re.fullmatch(reason, name)} == reasons
