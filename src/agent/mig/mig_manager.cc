#include "agent/mig/mig_manager.h"

#include <fmt/format.h>

#include <ranges>

#include "base/threads.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// The processes of a pod that was deleted by force can outlive it by a moment.
constexpr Duration kPatienceForProcesses = 15s;

bool IsUnfinishedIn(const Pods& pods, const std::string& uid) {
  const auto seen = pods.find(uid);
  return seen != pods.end() && seen->second.pod.phase != Phase::kFinished;
}

bool IsAliveIn(const NodeState::Snapshot& known, const std::string& uid) {
  const auto grant = known.grants.find(uid);
  if (grant == known.grants.end()) return IsUnfinishedIn(known.pods, uid);
  return !grant->second.refused && (ShowsNewPod(grant->second) || IsUnfinishedIn(known.pods, uid));
}

std::vector<MigInstance> StoredOn(const Card& card, const InstanceStore& store) {
  return {std::from_range, store.entries() | std::views::keys |
                               std::views::filter([&](const MigInstance& it) { return it.card == card.id; })};
}

SliceMask SlicesOf(const MigInstance& instance, const Card& card) {
  const MigProfile* profile = ProfileOf(instance, card.mig);
  return profile != nullptr ? profile->SlicesAt(instance.start) : SliceMask{0};
}

std::string NameOf(const MigInstance& instance, const Card& card) {
  return fmt::format("the MIG instance {} at slice {} of card {}", instance.profile, instance.start,
                     card.index);
}

}  // namespace

MigManager::MigManager(Options options, NodeState& state, kube::EventPoster post,
                       const std::optional<Pods>& pods)
    : options_(std::move(options)),
      state_(state),
      post_(std::move(post)),
      store_(options_.state_folder, state.node().name) {
  const IsAlive is_alive = [&](const std::string& uid) { return !pods || IsUnfinishedIn(*pods, uid); };
  NoteLostInstances(is_alive);
  for (const Card& card : state.node().cards) {
    if (card.mig.kind == Mig::Kind::kOnDemand) Reconcile(card, is_alive);
  }
  NoteCardsInUse();
}

Result<Card> MigManager::Provide(const std::string& pod_uid, const MigInstance& instance) {
  const Card& card = state_.node().cards.at(FindCard(state_.node(), instance.card).value_or(0));
  const std::scoped_lock lock(mutex_);
  Result<Instances> existing = AskForInstances(options_.discovery, card);
  const Result<> made = existing.and_then([&](Instances& on_card) {
    return MakeWayFor(card, instance, pod_uid, on_card).and_then([&] {
      return Create(card, instance, pod_uid, on_card);
    });
  });
  looked_at_.erase(card.id);
  NoteCardsInUse();
  const ExistingInstance* ours = made ? FindOurs(instance, *existing) : nullptr;
  if (ours == nullptr || !ours->device) {
    const Error error = made ? Error{.cause = "NVML does not show it"} : made.error();
    return std::unexpected(
        error.Within("cannot create " + NameOf(instance, card) + ": ", "create the pod again"));
  }
  const CardReport::MigDevice& device = *ours->device;
  const Result<> stored = store_.Put(
      instance,
      {.pod_uid = pod_uid, .boot_id = options_.boot_id, .uuid = device.uuid, .given_uuid = device.uuid});
  if (!stored) return std::unexpected(stored.error());
  return Card{.id = device.uuid,
              .index = card.index,
              .minor = card.minor,
              .model = device.model,
              .size = device.memory.total - device.memory.reserved,
              .mig = device.mig};
}

void MigManager::Tick() {
  if (!state_.KnowsPods()) return;
  if (const std::scoped_lock lock(mutex_); std::ranges::any_of(
          store_.entries(), [&](const auto& entry) { return IsLost(entry.first, entry.second); })) {
    const NodeState::Snapshot known = state_.Take();
    NoteLostInstances([&](const std::string& uid) { return IsAliveIn(known, uid); });
    NoteCardsInUse();
  }
  const Node now = state_.NodeNow();
  for (const Card& card : now.cards) {
    if (card.mig.kind != Mig::Kind::kOnDemand) continue;
    const std::scoped_lock lock(mutex_);
    const Duration since = std::chrono::floor<Duration>(Clock::now() - looked_at_[card.id]);
    const std::vector<MigInstance> stored = StoredOn(card, store_);
    if (since < 500ms || (stored.empty() && since < options_.pause)) continue;
    // A look at a card that hangs holds up the pods of the others.
    if (!card.healthy && (stored.empty() || since < 6 * options_.pause)) continue;
    // Under the lock, so that it has the grant of every instance that Provide has made.
    const NodeState::Snapshot known = state_.Take();
    const IsAlive is_alive = [&](const std::string& uid) { return IsAliveIn(known, uid); };
    const auto is_needed = [&](const MigInstance& it) { return is_alive(store_.entries().at(it).pod_uid); };
    if (since >= options_.pause || !std::ranges::all_of(stored, is_needed)) Reconcile(card, is_alive);
    NoteCardsInUse();
  }
}

std::set<std::string> MigManager::CardsInUse() const {
  const std::scoped_lock lock(in_use_mutex_);
  return in_use_;
}

void MigManager::NoteCardsInUse() {
  const std::scoped_lock lock(in_use_mutex_);
  in_use_ = store_.Cards();
}

// A card that has left MIG mode has lost its instances, and so has one that was away for a reboot.
bool MigManager::IsLost(const MigInstance& instance, const InstanceStore::Entry& entry) const {
  const std::optional<std::size_t> card = FindCard(state_.node(), instance.card);
  return card ? !IsMig(state_.node().cards[*card]) : entry.boot_id != options_.boot_id;
}

// From Hopper on, a reboot turns MIG mode off, and it may be turned on only after the agent has started. So
// the entries of unfinished pods stay, to be restored then.
void MigManager::NoteLostInstances(const IsAlive& is_alive) {
  for (const auto& [instance, entry] : std::map(store_.entries())) {
    if (!IsLost(instance, entry)) continue;
    Result<> noted;
    if (entry.given_uuid.empty() || !is_alive(entry.pod_uid)) {
      noted = store_.Remove(instance);
    } else if (!entry.boot_id.empty()) {
      noted = store_.Put(instance, {.pod_uid = entry.pod_uid, .given_uuid = entry.given_uuid});
    }
    if (noted) {
      record_trouble_.Clear();
    } else {
      record_trouble_.Report(noted.error().Text());
    }
  }
}

const ExistingInstance* MigManager::FindOurs(const MigInstance& instance, const Instances& existing) const {
  const auto entry = store_.entries().find(instance);
  if (entry == store_.entries().end() || entry->second.boot_id != options_.boot_id) return nullptr;
  const auto found = std::ranges::find_if(existing, [&](const ExistingInstance& it) {
    const std::string& uuid = entry->second.uuid;
    return it.profile == instance.profile && it.start == instance.start &&
           (uuid.empty() || !it.device || it.device->uuid == uuid);
  });
  return found != existing.end() ? &*found : nullptr;
}

Result<> MigManager::Create(const Card& card, const MigInstance& instance, const std::string& pod_uid,
                            Instances& existing) {
  const auto known = store_.entries().find(instance);
  const InstanceStore::Entry was = known != store_.entries().end() ? known->second : InstanceStore::Entry();
  if (const ExistingInstance* ours = FindOurs(instance, existing)) {
    if (ours->device && !was.uuid.empty()) return {};
    if (ours->device) {
      // A crash has come before its UUID was stored.
      InstanceStore::Entry entry = was;
      entry.uuid = ours->device->uuid;
      return store_.Put(instance, entry);
    }
    // A query that has failed must not cost a pod its instance.
    if (!was.uuid.empty()) return UnavailableError("NVML does not show its compute instance");
    // A crash has left it half made.
    if (Result<> destroyed = Destroy(card, instance, existing); !destroyed) return destroyed;
  }
  const SliceMask slices = SlicesOf(instance, card);
  if (std::ranges::any_of(existing, [&](const ExistingInstance& it) { return (it.slices & slices) != 0; }))
    return FailedError("an instance that gpuslice did not create is in its way", "create the pod again");
  InstanceStore::Entry entry{.pod_uid = pod_uid, .boot_id = options_.boot_id, .given_uuid = was.given_uuid};
  if (Result<> stored = store_.Put(instance, entry); !stored) return stored;
  Result<Instances> after = AskToCreate(options_.discovery, card, instance);
  if (!after) {
    // Nothing was left behind, so whatever appears at that position is not ours.
    entry.boot_id.clear();
    const Result<> noted =
        after.error().code == Error::Code::kFailed ? store_.Put(instance, entry) : Result<>();
    if (!noted) log::Warn(noted.error().Text());
    return std::unexpected(after.error());
  }
  existing = std::move(*after);
  const ExistingInstance* ours = FindOurs(instance, existing);
  if (ours == nullptr || !ours->device) return FailedError("NVML does not show it");
  entry.uuid = ours->device->uuid;
  log::Info(fmt::format("created {}, which is {}", NameOf(instance, card), entry.uuid));
  return store_.Put(instance, entry);
}

Result<> MigManager::Destroy(const Card& card, const MigInstance& instance, Instances& existing) {
  if (FindOurs(instance, existing) != nullptr) {
    Result<Instances> after = AskToDestroy(options_.discovery, card, instance);
    if (!after) return std::unexpected(after.error());
    existing = std::move(*after);
    log::Info("destroyed " + NameOf(instance, card));
  }
  return store_.Remove(instance);
}

Result<> MigManager::Restore(const Card& card, const MigInstance& instance, Instances& existing) {
  const InstanceStore::Entry was = store_.entries().at(instance);
  // One that was never handed to its container is made when the kubelet asks again, if it does.
  if (was.given_uuid.empty()) return {};
  if (Result<> made = Create(card, instance, was.pod_uid, existing); !made) return made;
  if (const std::string& uuid = store_.entries().at(instance).uuid;
      uuid != was.uuid && uuid != was.given_uuid) {
    const std::string message = fmt::format(
        "After a reboot or a reset, {} is {} in place of {}, so the pod with UID {} cannot use it; delete "
        "that pod",
        NameOf(instance, card), uuid, was.given_uuid, was.pod_uid);
    log::Warn(message);
    post_(kube::EventOnNode(state_.node().name, "GPUInstanceChanged", message));
  }
  return {};
}

// Destroys our instances that overlap `wanted`. Those slices have been granted, so their pods have ended.
Result<> MigManager::MakeWayFor(const Card& card, const MigInstance& wanted, const std::string& pod_uid,
                                Instances& existing) {
  const Time deadline = Clock::now() + kPatienceForProcesses;
  for (const MigInstance& old : StoredOn(card, store_)) {
    if ((SlicesOf(old, card) & SlicesOf(wanted, card)) == 0 ||
        (old == wanted && store_.entries().at(old).pod_uid == pod_uid))
      continue;
    Result<> destroyed = Destroy(card, old, existing);
    while (!destroyed && destroyed.error().code == Error::Code::kUnavailable && Clock::now() < deadline) {
      Sleep({}, 250ms);
      destroyed = Destroy(card, old, existing);
    }
    if (!destroyed)
      return std::unexpected(destroyed.error().Within("an earlier pod's instance is in its way: "));
  }
  return {};
}

void MigManager::Reconcile(const Card& card, const IsAlive& is_alive) {
  log::RecurringProblem& trouble =
      troubles_
          .try_emplace(card.id, fmt::format("the MIG instances of card {} are in order again", card.index))
          .first->second;
  Result<Instances> existing = AskForInstances(options_.discovery, card);
  looked_at_[card.id] = Clock::now();
  if (!existing) {
    trouble.Report(
        fmt::format("cannot list the MIG instances of card {}: {}", card.index, existing.error().Text()));
    return;
  }
  std::string problem;
  std::set<int> pods_starts;
  for (const MigInstance& instance : StoredOn(card, store_)) {
    const bool is_needed = is_alive(store_.entries().at(instance).pod_uid);
    const Result<> done = is_needed ? Restore(card, instance, *existing) : Destroy(card, instance, *existing);
    if (!done) {
      problem = fmt::format("cannot {} {}: {}", is_needed ? "restore" : "destroy", NameOf(instance, card),
                            done.error().Text());
    }
    if (is_needed && FindOurs(instance, *existing) != nullptr) pods_starts.insert(instance.start);
  }
  SliceMask foreign = 0;
  for (const ExistingInstance& it : *existing) {
    if (!pods_starts.contains(it.start)) foreign |= it.slices;
  }
  state_.SetForeignSlices(card.id, foreign);
  if (problem.empty()) {
    trouble.Clear();
  } else {
    trouble.Report(problem);
  }
}

}  // namespace gpuslice::agent
