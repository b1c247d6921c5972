"""Plants one bug at a time in a copy of the source, and requires the simulation's quick set to catch it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
COPY = ROOT / "build/planted"

# The file, the right code and the wrong.
BUGS = {
    "the agent grants whatever was booked": (
        "agent/grants/granting.cc",
        "const OtherLoads others =",
        "if (located && pod.record) return Decision{.placement = *located};\n  const OtherLoads others =",
    ),
    "any pod may take the room of a move": (
        "model/ledger_promises.cc",
        "return !HasHeir(promise) && !IsOpenTo(promise, pod);",
        "return false;",
    ),
    "a move's replacement may not take its room": (
        "model/ledger_promises.cc",
        "return !HasHeir(promise) && !IsOpenTo(promise, pod);",
        "return true;",
    ),
    "the agent takes the first of several candidates": (
        "agent/deviceplugin/allocator.cc",
        "if (matches.candidates.size() > 1)",
        "if (matches.candidates.size() > 99)",
    ),
    "the agent does not record a move": (
        "agent/deviceplugin/allocator.cc",
        "decision->origin != Grant::Origin::kAsBooked",
        "decision->origin == Grant::Origin::kPlaced",
    ),
    "the agent keeps the grants of pods that it did not see go": (
        "agent/pod_allocator.cc",
        "allocator_.Audit();",
        "",
    ),
    "the agent grants growth that is not booked": (
        "agent/resize/resizer.cc",
        "if (booking.ask_id != it.ask_id) return false;",
        "if (booking.ask_id != it.ask_id) return true;",
    ),
    "a shrink frees memory that is still in use": (
        "agent/resize/resizer.cc",
        "std::max(share.granted.memory, target.memory)",
        "target.memory",
    ),
    "a new agent forgets the resized shares": (
        "agent/resize/resizer.cc",
        "tracked_[uid].shares = std::move(shares);",
        "for (auto& [name, it] : shares) it.granted = it.requested, it.limit = it.requested.memory, "
        "tracked_[uid].shares[name] = it;",
    ),
    "the scheduler does not count growth that it has booked": (
        "model/charge.cc",
        "pod.booked_resize == resize.ask_id ? resize.asked : Shares()",
        "Shares()",
    ),
    "a bind of unknown outcome is released": (
        "scheduler/extender/binder.cc",
        "if (!failure.sent ||",
        "if (may_land || !failure.sent ||",
    ),
    "open bookings are never checked": ("scheduler/extender/extender.cc", "binder_.Audit();", ""),
    "a failed wake is not repeated": (
        "scheduler/controllers/requeuer.cc",
        "failed_.push_back(pod);",
        "failed_.clear();",
    ),
    "a restart forgets who waits": ("scheduler/controllers/requeuer.cc", "QueueInheritedPods(now);", ""),
    "kube-scheduler may evict on every node": (
        "scheduler/cache/preempt_verb.cc",
        "if (!AsksForGpu(asked))",
        "if (may_free_cards)",
    ),
    "a list does not remove the pods that it lacks": (
        "model/ledger.cc",
        "if (kept.list != pod_list_)",
        "if (kept.list > pod_list_)",
    ),
    "a gang's pods are placed one by one": (
        "scheduler/cache/gangs.cc",
        "if (!gang.StartsTogether()) return std::nullopt;",
        "if (gang.size > 0) return std::nullopt;",
    ),
    "a part of a gang keeps its cards": (
        "scheduler/controllers/gang_starter.cc",
        "if (bound.empty()) return {};",
        "if (!bound.empty()) return {};",
    ),
    "a reclaim leaves a team below its quota": (
        "placement/plan/victim_rules.cc",
        "return covering.BorrowedRatio() >= std::max(standing_.borrowed_ratio.value_or(0), 0.0);",
        "return true;",
    ),
    "a claim keeps kube-scheduler's cards, and others are booked": (
        "scheduler/cache/cache.cc",
        "moves[claim.name] = std::move(wanted);",
        "wanted.clear();",
    ),
    "the agent prepares a claim whatever is on its card": (
        "agent/grants/granting.cc",
        "if (Holds(card, after[position])) continue;",
        "if (Holds(card, after[position]) || card.healthy) continue;",
    ),
    "the agent admits a pod to the room of a claim": (
        "agent/deviceplugin/allocator.cc",
        "known->claims,",
        "ClaimGrants(),",
    ),
    "an allocation that a crash has left is never cleared": (
        "scheduler/extender/extender.cc",
        "claims_.Tick();",
        "",
    ),
    "a restarted agent destroys the instances of running pods": (
        "agent/mig/mig_manager.cc",
        "return !pods || IsUnfinishedIn(*pods, uid);",
        "return !pods && uid.empty();",
    ),
    "an instance stays until its position is needed": (
        "agent/mig/mig_manager.cc",
        "if (!state_.KnowsPods()) return;",
        "if (!state_.node().name.empty()) return;",
    ),
    "an instance passes to the next pod": (
        "agent/mig/mig_manager.cc",
        "store_.entries().at(old).pod_uid == pod_uid",
        "!pod_uid.empty()",
    ),
    "a reboot's lost instances are not created again": (
        "agent/mig/mig_manager.cc",
        "if (was.given_uuid.empty()) return {};",
        "if (!was.pod_uid.empty()) return {};",
    ),
    "repeated events are believed": (
        "kube/watcher.cc",
        "revision <= ToRevision(version_)",
        "revision == ToRevision(version_)",
    ),
}


def catches(file, right, wrong):
    """Returns the simulation's first complaint, or None."""
    path = COPY / "src" / file
    source = path.read_text()
    assert source.count(right) == 1, f"{file} no longer has {right!r} once; update {__file__}"
    path.write_text(source.replace(right, wrong))
    try:
        command = [COPY / "dev", "test", "faults", "--seeds=2000", "--most-failures=1"]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    finally:
        path.write_text(source)
    assert " seeds, " in output, output
    return next(iter(re.findall(r"seed \d+ breaks .*", output)), None)


def main(words):
    shutil.rmtree(COPY, ignore_errors=True)
    # Biome refuses to lint a tree that holds a second configuration.
    left_out = shutil.ignore_patterns("build", "dist", ".git", "biome.json")
    shutil.copytree(ROOT, COPY, symlinks=True, ignore=left_out)
    missed = 0
    for name, bug in BUGS.items():
        if all(word in name for word in words):
            complaint = catches(*bug)
            missed += complaint is None
            print(f"{name}: {(complaint or 'NOT CAUGHT')[:100]}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
