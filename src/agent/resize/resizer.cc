#include "agent/resize/resizer.h"

#include <fmt/format.h>

#include "agent/grants/granting.h"
#include "base/text.h"
#include "model/isolation.h"

namespace gpuslice::agent {
namespace {

using ResizeState = ResizeStatus::State;

std::unexpected<Error> RefusedBy(const Advice& why) { return DoesNotFitError(why.cause, why.remedy); }

bool Grows(const Shares& targets, const StoredShares& shares) {
  return std::ranges::any_of(targets, [&](const auto& target) {
    const Share granted = shares.at(target.first).granted;
    return Larger(target.second, granted) != granted;
  });
}

bool IsInForce(const Shares& targets, const StoredShares& shares) {
  return std::ranges::all_of(targets, [&](const auto& target) {
    const StoredShare& share = shares.at(target.first);
    return target.second == Share{.memory = share.limit, .compute = share.granted.compute};
  });
}

std::string DescribeShares(const Shares& shares) {
  std::vector<std::string> parts;
  for (const auto& [name, share] : shares) {
    const std::string compute =
        share.compute > 0 ? fmt::format(" and {}% of the compute", share.compute) : "";
    parts.push_back(AboutContainer(name, "has " + ToString(share.memory) + compute));
  }
  return parts.empty() ? "the pod has the shares in its spec" : Join(parts, ", ");
}

Bytes RoundedUpTo(MemoryUnit unit, Bytes size) { return SizeOf(unit) * UnitsToHold(size, unit); }

// What the resizes add to each of the container's cards, and take off the node's sum of requests.
void AddDifference(const StoredShare& share, Share most, NodeResizes& all) {
  const auto less = [](Share a, Share b) {
    return Share{.memory = a.memory - b.memory, .compute = std::max<std::int64_t>(a.compute - b.compute, 0)};
  };
  for (const std::string& card : share.cards) {
    all.grown[card] += less(most, share.requested);
    all.freed += less(share.requested, share.granted);
  }
}

}  // namespace

Resizer::Resizer(NodeState& state, ShareStore& store, kube::Client& client,
                 BetweenAdmissions between_admissions)
    : state_(state),
      store_(store),
      between_admissions_(std::move(between_admissions)),
      known_(state),
      reporter_(client) {
  for (auto& [uid, shares] : store_.ReadResized()) tracked_[uid].shares = std::move(shares);
  Show();
}

void Resizer::Tick() {
  if (!state_.KnowsPods()) return;
  if (known_.Refresh()) FollowPods();
  for (auto& [uid, it] : tracked_) {
    const auto seen = known_->pods.find(uid);
    if (seen == known_->pods.end() || seen->second.pod.phase != Phase::kStarted) continue;
    const ResizeStatus status = Step(seen->second, it);
    Show();
    reporter_.Report(seen->second, status);
  }
}

void Resizer::FollowPods() {
  const std::size_t ended = std::erase_if(tracked_, [&](const auto& entry) {
    const auto seen = known_->pods.find(entry.first);
    if (seen != known_->pods.end() && HoldsBooking(seen->second.pod)) return false;
    store_.Forget(entry.first);
    reporter_.Forget(entry.first);
    return true;
  });
  for (const auto& [uid, seen] : known_->pods) {
    const bool may_resize =
        !seen.resize.request.empty() || seen.resize.status || seen.pod.request.memory_ceiling > Bytes();
    if (may_resize && HoldsBooking(seen.pod)) tracked_.try_emplace(uid);
  }
  if (ended > 0) Show();
}

ResizeStatus Resizer::Step(const NodePod& seen, Tracked& it) {
  const Pod& pod = seen.pod;
  const Demands demands = DemandsOf(seen, it);
  const Result<ResizeWish> wish = ReadResizeWish(seen.resize.request, pod.request);
  const Result<Shares> targets =
      wish.and_then([&](const ResizeWish& read) { return TargetsOf(pod, read, it); });
  Result<bool> is_done = true;
  if (!targets) {
    it.EndAsk();
    is_done = std::unexpected(targets.error());
  } else if (!IsInForce(*targets, it.shares)) {
    is_done = Apply(seen, *targets, it);
  } else {
    GrowByItself(seen, demands, *wish, *targets, it);
  }
  FinishShrinking(pod.uid, it);

  const auto status = [&](ResizeState state, std::string message) {
    return ResizeStatus{.request = seen.resize.request, .state = state, .message = std::move(message)};
  };
  if (!is_done) {
    Refuse(seen, demands, is_done.error().Within(fmt::format("its {} is refused: ", kResizeAnnotation)));
    return status(ResizeState::kRefused, is_done.error().Text());
  }
  if (!*is_done) return status(ResizeState::kBooking, "waiting for gpuslice-scheduler to book the growth");
  if (!it.still_held.empty()) return status(ResizeState::kShrinking, it.still_held);
  return status(ResizeState::kDone, DescribeShares(*targets));
}

Result<> Resizer::Open(const Pod& pod, const ContainerRequest& container, Tracked& it) {
  if (it.shares.contains(container.name)) return {};
  return store_.Read(pod.uid, container).transform([&](StoredShare share) {
    it.shares[container.name] = std::move(share);
  });
}

Result<Shares> Resizer::TargetsOf(const Pod& pod, const ResizeWish& wish, Tracked& it) {
  if (IsIsolated(pod.request) && !wish.empty()) {
    const Advice advice = FlawOfResizingInstance().advice();
    return InvalidError(advice.cause, advice.remedy);
  }
  Shares targets;
  for (const ContainerRequest& container : pod.request.containers) {
    const auto found = wish.find(container.name);
    if (found == wish.end() && !it.shares.contains(container.name)) continue;
    if (const Result<> opened = Open(pod, container, it); !opened) return std::unexpected(opened.error());
    const WishedShare wished = found != wish.end() ? found->second : WishedShare();
    const Share requested = it.shares.at(container.name).requested;
    targets[container.name] = {.memory = wished.memory.value_or(requested.memory),
                               .compute = wished.compute.value_or(requested.compute)};
  }
  return targets;
}

Result<bool> Resizer::Apply(const NodePod& seen, const Shares& targets, Tracked& it) {
  const std::string& uid = seen.pod.uid;
  if (Result<bool> is_booked = Book(seen, targets, it); is_booked != true) return is_booked;
  if (it.ask_id == 0) return Write(uid, targets, it).transform([] { return true; });
  // Like a new pod's, this grant is the agent's last word, whatever was booked.
  Result<bool> is_granted = false;
  between_admissions_([&] {
    const NodeState::Snapshot now = state_.Take();
    if (!now.pods.contains(uid)) return;
    const Flaw no_room = WhyNoRoomToGrow(uid, it.asked, state_.NodeNow(), now.pods, now.grants, now.claims);
    is_granted = no_room.empty() ? Write(uid, targets, it).transform([] { return true; })
                                 : RefusedBy(no_room.advice());
    if (is_granted) it.EndAsk();
    Show();
  });
  return is_granted;
}

// It leaves no ask open if nothing grows.
Result<bool> Resizer::Book(const NodePod& seen, const Shares& targets, Tracked& it) {
  if (!Grows(targets, it.shares)) {
    it.EndAsk();
    return true;
  }
  Shares asked;
  for (const auto& [name, target] : targets) asked[name] = Larger(target, it.shares.at(name).granted);
  if (const Flaw no_room = WhyNoRoomToGrow(seen.pod.uid, asked, state_.NodeNow(), known_->pods,
                                           known_->grants, known_->claims);
      !no_room.empty()) {
    it.EndAsk();
    return RefusedBy(no_room.advice());
  }
  if (std::exchange(it.asked, asked) != asked)
    it.ask_id = last_ask_id_ = std::max(UnixNanoseconds(), last_ask_id_ + 1);
  const ResizeBooking& booking = seen.resize.booking;
  if (booking.ask_id != it.ask_id) return false;
  return booking.IsBooked() ? Result<bool>(true) : RefusedBy(booking.refusal);
}

Result<> Resizer::Write(const std::string& uid, const Shares& targets, Tracked& it) {
  it.next_use_check = {};
  for (const auto& [name, target] : targets) {
    StoredShare share = it.shares.at(name);
    share.limit = target.memory;
    share.granted = {.memory = std::max(share.granted.memory, target.memory), .compute = target.compute};
    if (Result<> written = store_.Write({.pod_uid = uid, .name = name}, share); !written) return written;
    it.shares[name] = std::move(share);
  }
  return {};
}

// Memory cannot be taken back, so a lower limit only refuses new allocations.
void Resizer::FinishShrinking(const std::string& uid, Tracked& it) {
  if (Clock::now() < it.next_use_check) return;
  it.next_use_check = Clock::now() + std::chrono::milliseconds(500);
  it.still_held.clear();
  for (auto& [name, share] : it.shares) {
    if (share.granted.memory == share.limit) continue;
    const ContainerId container{.pod_uid = uid, .name = name};
    StoredShare shrunk = share;
    shrunk.granted.memory = share.limit;
    std::string why = store_.WhyStillHeld(container, share).Text();
    if (why.empty()) why = ErrorText(store_.Write(container, shrunk));
    if (why.empty()) {
      share = std::move(shrunk);
    } else {
      it.still_held =
          AboutContainer(name, fmt::format("is held to {} now, and {} stay booked because it {}",
                                           ToString(share.limit), ToString(share.granted.memory), why));
    }
  }
}

Resizer::Demands Resizer::DemandsOf(const NodePod& seen, Tracked& it) {
  const Pod& pod = seen.pod;
  const Bytes ceiling = pod.is_ending ? Bytes() : pod.request.memory_ceiling;
  Demands demands;
  for (const ContainerRequest& container : pod.request.containers) {
    if (container.role == Role::kInit || (ceiling == Bytes() && !it.shares.contains(container.name)))
      continue;
    if (const Result<> opened = Open(pod, container, it); !opened) {
      reporter_.WarnOfNoGrowth(seen, opened.error());
      continue;
    }
    const Bytes wanted = store_.OfferGrowth({.pod_uid = pod.uid, .name = container.name},
                                            it.shares.at(container.name), ceiling);
    if (wanted > Bytes() && wanted <= ceiling) demands[container.name] = wanted;
  }
  return demands;
}

// The annotation is raised only once the growth is booked, so that a refusal leaves nothing behind. From
// there it is a resize like any other.
void Resizer::GrowByItself(const NodePod& seen, const Demands& demands, ResizeWish wish, Shares targets,
                           Tracked& it) {
  if (demands.empty()) it.grows_exactly = false;
  for (const auto& [name, wanted] : demands) {
    // Each step takes most of a second, so it is a large one where there is room.
    const Bytes step = RoundedUpTo(it.grows_exactly ? MemoryUnit::kMiB : MemoryUnit::kGiB, wanted);
    wish[name].memory = targets[name].memory = std::min(step, seen.pod.request.memory_ceiling);
  }
  const Result<bool> is_booked = Book(seen, targets, it);
  if (is_booked == true && !demands.empty())
    reporter_.RaiseWish(seen, WriteResizeWish(wish, seen.pod.request));
  if (!is_booked && std::exchange(it.grows_exactly, true)) Refuse(seen, demands, is_booked.error());
}

void Resizer::Refuse(const NodePod& seen, const Demands& demands, const Error& why) {
  for (const auto& [name, wanted] : demands)
    store_.RefuseGrowth({.pod_uid = seen.pod.uid, .name = name}, wanted);
  if (!demands.empty()) reporter_.WarnOfNoGrowth(seen, why);
}

void Resizer::Show() {
  NodeResizes all;
  for (const auto& [uid, it] : tracked_) {
    Resize resize{.asked = it.asked, .ask_id = it.ask_id};
    for (const auto& [name, share] : it.shares) {
      if (share.granted != share.requested) resize.granted[name] = share.granted;
      AddDifference(share, it.asked.contains(name) ? it.asked.at(name) : share.granted, all);
    }
    if (resize != Resize()) all.by_pod[uid] = std::move(resize);
  }
  state_.SetResizes(std::move(all));
}

}  // namespace gpuslice::agent
