#include "scheduler/autoscaling/scale_down_guard.h"

#include "base/log.h"
#include "scheduler/autoscaling/placeholders.h"

namespace gpuslice::scheduler {
namespace {

// Cluster Autoscaler waits 10 minutes before it removes a node, and 10 more after adding one. It may also
// have reasons of its own to keep the node, so then another gets its turn.
constexpr Duration kLongestRelease = std::chrono::minutes(30);

bool IsBeingRemoved(const NodeTraits& node) {
  return std::ranges::any_of(node.taints, IsRemovalTaint, &NodeTraits::Taint::key);
}

}  // namespace

Result<> ScaleDownGuard::Tend(Snapshot& cluster, const Policy& policy, NodeRule may_run_on, Time deadline) {
  std::vector<NodeInUse> in_use;
  std::vector<std::pair<std::shared_ptr<const NodeDirectory::Entry>, bool>>
      all;  // With whether it is in use.
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const auto entry = nodes_.Find(info.node.name);
    if (!entry || !all.emplace_back(entry, is_on_ && IsOccupied(info)).second) return;
    in_use.push_back({.number = info.number,
                      .name = info.node.name,
                      .booked = MemoryIn(info.occupancy.booked),
                      .entry = entry});
  });
  Emptying emptying(cluster, policy, may_run_on);
  if (KeepRoomForDrains(in_use, emptying)) {
    released_.clear();
  } else {
    ChooseNodeToRelease(std::move(in_use), emptying);
  }
  Result<> outcome;
  bool has_written = false;
  for (const auto& [entry, is_in_use] : all) {
    const bool guards = is_in_use && entry->traits.name != released_;
    if (guards ? entry->guard.IsComplete() || IsBeingRemoved(entry->traits) : !entry->guard.is_marked)
      continue;
    if (std::exchange(has_written, true) && Clock::now() >= deadline) break;
    const Result<> written = WriteUnlessOutdated(
        client_, kube::PatchNode(entry->traits.name, GuardPatch(entry->guard, guards, entry->version)));
    if (!written) outcome = written;
  }
  return outcome;
}

// Placed one by one, the replacements might not find the arrangement for which the node was released.
bool ScaleDownGuard::KeepRoomForDrains(const std::vector<NodeInUse>& in_use, Emptying& emptying) {
  const std::set<std::string> before = std::exchange(drains_with_room_, {});
  bool is_draining = false;
  for (const NodeInUse& node : in_use) {
    if (!IsBeingRemoved(node.entry->traits)) continue;
    is_draining = true;
    const auto moves = before.contains(node.name) ? std::nullopt : emptying.Plan(node.number);
    if (before.contains(node.name) || (moves && cache_.ReserveForMoves(*moves, Clock::now())))
      drains_with_room_.insert(node.name);
  }
  return is_draining;
}

void ScaleDownGuard::ChooseNodeToRelease(std::vector<NodeInUse> in_use, Emptying& emptying) {
  const Time now = Clock::now();
  std::map<std::string, Time> released_at;
  for (const NodeInUse& node : in_use) released_at.insert(released_at_.extract(node.name));
  released_at_ = std::move(released_at);
  const auto last_release = [&](const NodeInUse& node) {
    const auto found = released_at_.find(node.name);
    return found != released_at_.end() ? found->second : Time();
  };
  // The node that is released stays so for its turn. After that come those whose turn is longest ago, and
  // among those the emptiest.
  std::ranges::sort(in_use, {}, [&](const NodeInUse& it) {
    const bool has_turn = it.name == released_ && now - last_release(it) < kLongestRelease;
    return std::tuple(!has_turn, last_release(it), it.booked, std::string_view(it.name));
  });
  const auto chosen = std::ranges::find_if(in_use, [&](const NodeInUse& it) {
    return it.entry->guard.others.empty() && emptying.Plan(it.number);
  });
  if (chosen != in_use.end() && chosen->name == released_) return;
  released_.clear();
  // Never two at once: the last one's guard must be seen to be back.
  if (chosen == in_use.end() || !std::ranges::all_of(in_use, [&](const NodeInUse& it) {
        return it.name == chosen->name || it.entry->guard.IsComplete();
      }))
    return;
  released_ = chosen->name;
  released_at_[released_] = now;
  log::Info("the autoscaler may remove " + released_ +
            ", because its GPU pods would all find cards elsewhere");
}

}  // namespace gpuslice::scheduler
