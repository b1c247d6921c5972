#include "scheduler/cache/backlog.h"

namespace gpuslice::scheduler {
namespace {

// How long a refused pod is remembered although the watch does not show it.
constexpr std::chrono::seconds kPatienceForWatch(30);

}  // namespace

RefusedPod& Backlog::Put(const Pod& pod, Time now) {
  std::shared_ptr<PodShape> shape = ShapeOf(pod);
  if (RefusedPod* known = Find(pod.uid); known != nullptr && known->shape == shape) return *known;
  Remove(pod.uid);
  const Rank rank(-std::int64_t{pod.priority}, ++arrivals_);
  ranks_[pod.uid] = rank;
  return by_rank_[rank] = {.uid = pod.uid, .ns = pod.ns, .shape = std::move(shape), .first_refused = now};
}

void Backlog::Remove(const std::string& uid) {
  if (const auto rank = ranks_.extract(uid)) by_rank_.erase(rank.mapped());
}

RefusedPod* Backlog::Find(const std::string& uid) {
  const auto rank = ranks_.find(uid);
  return rank != ranks_.end() ? &by_rank_.at(rank->second) : nullptr;
}

void Backlog::ForgetPlansOn(std::size_t node) {
  for (const auto& [key, shape] : shapes_) {
    shape->hopeless.Remove(node);
    shape->blocked.Remove(node);
    ++shape->changes;
  }
}

void Backlog::ForgetWhatIsBlocked() {
  for (const auto& [key, shape] : shapes_) {
    shape->blocked = {};
    ++shape->changes;
  }
  for (RefusedPod& refused : Pods()) refused.planned_for = 0;
}

bool Backlog::IsSomeNodeBlocked() const {
  return std::ranges::any_of(shapes_, [](const auto& entry) { return !entry.second->blocked.IsEmpty(); });
}

void Backlog::Sweep(const Ledger& ledger, Time now) {
  std::vector<std::string> over;
  for (const RefusedPod& refused : Pods()) {
    const Pod* pod = ledger.FindPod(refused.uid);
    if (pod != nullptr ? !pod->node.empty() : now - refused.since > kPatienceForWatch)
      over.push_back(refused.uid);
  }
  for (const std::string& uid : over) Remove(uid);
  std::erase_if(shapes_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

std::shared_ptr<PodShape> Backlog::ShapeOf(const Pod& pod) {
  Request request = pod.request;
  request.host = {};
  request.warnings.clear();
  for (ContainerRequest& container : request.containers) {
    container.name.clear();
    if (container.IsClaim()) container.claim = InternedText("any");
  }
  const std::pair key(pod.priority, request.containers.front().memory);
  for (auto [next, end] = shapes_.equal_range(key); next != end; ++next) {
    if (next->second->request == request) return next->second;
  }
  return shapes_.emplace(key, std::make_shared<PodShape>(pod.priority, std::move(request)))->second;
}

}  // namespace gpuslice::scheduler
