#include "simulation/store.h"

#include <fmt/format.h>

namespace gpuslice::simulation {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): as deep as the patch.
void MergePatch(Json& target, const Json& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  if (!target.is_object()) target = JsonObject();
  for (const auto& member : MembersOf(patch)) {
    if (member.value().is_null()) {
      target.as_object().erase(member.key());
    } else {
      MergePatch(target.as_object()[member.key()], member.value());
    }
  }
}

auto EditablePartOf(const ApiPod& pod) {
  return std::tie(pod.node, pod.phase, pod.is_unschedulable, pod.lacks_devices, pod.is_deleting,
                  pod.annotations);
}

}  // namespace

PodVersion Store::Find(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found != pods_.end() ? found->second : nullptr;
}

PodVersion Store::Named(std::string_view name) const {
  const auto found =
      std::ranges::find_if(pods_, [&](const auto& entry) { return entry.second->name == name; });
  return found != pods_.end() ? found->second : nullptr;
}

void Store::Edit(const std::string& uid, const std::function<void(ApiPod&)>& edit) {
  const PodVersion before = Find(uid);
  if (!before) return;
  ApiPod pod = *before;
  edit(pod);
  if (EditablePartOf(pod) == EditablePartOf(*before)) return;
  if (pod.annotations != before->annotations && !pod.shape.has_claim) pod.record = RecordIn(pod.annotations);
  Commit(before, std::move(pod), false);
}

void Store::Remove(const std::string& uid) {
  if (const PodVersion before = Find(uid)) Commit(before, *before, true);
}

void Store::DeleteGracefully(const std::string& uid) {
  const PodVersion pod = Find(uid);
  if (pod && (pod->node.empty() || HasEnded(*pod))) Remove(uid);
  Edit(uid, [](ApiPod& edited) { edited.is_deleting = true; });
}

void Store::Evict(const std::string& uid) {
  const PodVersion pod = Find(uid);
  if (!pod || pod->is_deleting) return;
  World().Note("evicting " + uid);
  if (!HasEnded(*pod)) evictions_.push_back({.when = World().now(), .victim = pod});
  DeleteGracefully(uid);
}

bool Store::WasEvicted(const std::string& uid) const {
  return std::ranges::any_of(evictions_, [&](const Eviction& it) { return it.victim->uid == uid; });
}

int Store::FreeCores(const std::string& node) const {
  auto cores = static_cast<int>(QuantityAt(At(nodes_.at(node), "status", "allocatable"), "cpu").value_or(0));
  for (const auto& [uid, pod] : pods_) cores -= pod->node == node && !HasEnded(*pod) ? pod->shape.cores : 0;
  return cores;
}

void Store::Commit(PodVersion before, ApiPod pod, bool is_removal) {
  pod.json = JsonOf(pod, log_.size() + 1);
  World().Note(fmt::format("api {}: {} {} {} {}{}{}", log_.size() + 1, pod.uid, pod.name,
                           is_removal ? "removed" : pod.phase, pod.node, pod.is_deleting ? " deleting" : "",
                           ToString(pod.record)));
  const auto after = std::make_shared<const ApiPod>(std::move(pod));
  pods_[after->uid] = after;
  if (is_removal) pods_.erase(after->uid);
  Append({.before = std::move(before), .after = after, .is_removal = is_removal});
}

void Store::PatchNode(const std::string& name, const Json& patch) {
  Json patched = nodes_[name];
  MergePatch(patched, patch);
  if (patched == nodes_[name]) return;
  const JsonObject metadata = {{"name", name}, {"resourceVersion", std::to_string(log_.size() + 1)}};
  MergePatch(patched, JsonObject{{"metadata", metadata}});
  World().Note(fmt::format("api {}: {} offers {}", log_.size() + 1, name,
                           ToText(At(patched, "status", "allocatable"))));
  nodes_[name] = patched;
  Append({.node_name = name, .node_json = ToText(patched)});
}

void Store::PutClaim(ApiClaim claim) {
  claim.version = log_.size() + 1;
  World().Note(fmt::format("api {}: claim {} {}{}{}", claim.version, claim.name, claim.node,
                           ToString(Cards{{"gpu", claim.cards}}), claim.is_reserved ? " reserved" : ""));
  claims_[claim.name] = claim;
  if (const PodVersion owner = Find(claim.name); owner && !claim.cards.empty()) {
    ApiPod pod = *owner;
    pod.record = {{ContainerName(0), claim.cards}};
    pods_[pod.uid] = std::make_shared<const ApiPod>(pod);
  }
  Append({.claim_json = JsonOf(claim)});
}

void Store::EditClaim(const std::string& name, const std::function<void(ApiClaim&)>& edit) {
  if (!claims_.contains(name)) return;
  ApiClaim claim = claims_.at(name);
  edit(claim);
  if (JsonOf(claim) != JsonOf(claims_.at(name))) PutClaim(std::move(claim));
}

void Store::RemoveClaim(const std::string& name) {
  const auto removed = claims_.extract(name);
  if (!removed) return;
  removed.mapped().version = log_.size() + 1;
  World().Note(fmt::format("api {}: claim {} removed", log_.size() + 1, name));
  Append({.is_removal = true, .claim_json = JsonOf(removed.mapped())});
}

void Store::Append(Change change) {
  change.when = World().now();
  log_.push_back(std::move(change));
  std::erase_if(listeners_, [](const auto& listener) { return listener.first.expired(); });
  for (const auto& [owner, changed] : listeners_) changed();
}

void Store::OnChange(const Lifetime& owner, std::function<void()> changed) {
  listeners_.emplace_back(owner.token(), std::move(changed));
}

// NOLINTBEGIN(misc-no-recursion): each step only queues the next.
void Store::WhenUp(const Lifetime& owner, Duration delay, std::function<void()> write) {
  owner.After(delay, [this, &owner, write = std::move(write)] {
    if (IsDown()) {
      WhenUp(owner, World().Between(100ms, 1s), write);
    } else {
      write();
    }
  });
}

Feed::Feed(Store& store, std::size_t revision, std::function<bool(const Change&)> wants, Deliver deliver)
    : store_(store), next_(revision), wants_(std::move(wants)), deliver_(std::move(deliver)) {
  store.OnChange(life_, [this] { Schedule(); });
  Schedule();
}

void Feed::Rewind(std::size_t changes) {
  next_ -= std::min(next_, changes);
  life_.Renew();
  is_scheduled_ = false;
  store_.OnChange(life_, [this] { Schedule(); });
  Schedule();
}

void Feed::RepeatOne(std::size_t back) {
  for (std::size_t old = next_ - std::min(next_, back); old < next_; ++old) {
    if (!wants_(store_.log()[old])) continue;
    life_.After(0ms, [deliver = deliver_, change = store_.log()[old]] { deliver(change); });
    return;
  }
}

void Feed::Schedule() {
  const std::vector<Change>& log = store_.log();
  while (next_ < log.size() && !wants_(log[next_])) ++next_;
  if (is_scheduled_ || next_ == log.size()) return;
  is_scheduled_ = true;
  const Time due = std::max(log[next_].when + lag_, stalled_until_);
  store_.WhenUp(life_, std::chrono::ceil<Duration>(due - World().now()), [this] {
    is_scheduled_ = false;
    if (World().now() < stalled_until_) {
      Schedule();
      return;
    }
    const Change change = store_.log()[next_++];
    Schedule();
    const Deliver deliver = deliver_;
    deliver(change);
  });
}
// NOLINTEND(misc-no-recursion)

}  // namespace gpuslice::simulation
