// Random pods are bound, started, finished and deleted in a model API server, while the ledger hears of it
// late, twice, or not at all before a new list. A failure prints its seed, which replays it.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "model/builders.h"
#include "model/ledger.h"
#include "placement/fit/place.h"

namespace gpuslice::builders {
namespace {

using Usage = std::map<std::string, std::vector<int>>;  // GiB on each card, by node.

// The simple model of a charge: at each moment of the pod's life, add up what is running.
void AddPlainly(const Pod& pod, Usage& usage) {
  const auto& containers = pod.request.containers;
  const Placement placement = pod.record.value_or(Placement{});
  for (std::size_t card = 0; card < usage.at(pod.node).size(); ++card) {
    int peak = 0;
    for (std::size_t moment = 0; moment < containers.size(); ++moment) {
      int running = 0;
      for (std::size_t i = 0; i <= moment; ++i) {
        const bool alive = i == moment || containers[i].role != Role::kInit;
        const bool here = std::ranges::contains(placement.cards.at(containers[i].name), std::to_string(card));
        running += alive && here ? static_cast<int>(containers[i].memory.value >> 30) : 0;
      }
      peak = std::max(peak, running);
    }
    usage.at(pod.node)[card] += peak;
  }
}

class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    for (const auto& [name, cards] : sizes_) ledger_.PutNode(NodeOf(name, cards));
  }

  void Step() {
    static constexpr std::array kActions = {
        &World::Create,    &World::Create,    &World::Book,      &World::Book,    &World::Book,
        &World::LandWrite, &World::LandWrite, &World::FailWrite, &World::Start,   &World::Finish,
        &World::Delete,    &World::Deliver,   &World::Deliver,   &World::Deliver, &World::Repeat,
        &World::LoseEvent, &World::BeginList, &World::ListOne,   &World::ListOne, &World::EndList,
        &World::Audit,     &World::RemakeNode};
    (this->*kActions.at(Pick(kActions.size())))();
  }

  // Lets everything in flight end, as it does when the faults stop.
  void Settle() {
    while (!writes_.empty()) LandWrite();
    BeginList();
    EndList();
    Audit();
  }

  void ExpectSafe() const {
    const Usage truth = Truth();
    const Usage believed = Believed();
    for (const auto& [node, cards] : sizes_) {
      for (std::size_t card = 0; card < cards.size(); ++card) {
        ASSERT_LE(truth.at(node)[card], cards[card])
            << "card " << card << " of " << node << " is over its size";
        ASSERT_GE(believed.at(node)[card], truth.at(node)[card])
            << "a booking on " << node << " was forgotten";
      }
    }
  }

  [[nodiscard]] Usage Truth() const {
    Usage usage;
    for (const auto& [node, cards] : sizes_) usage[node].resize(cards.size());
    for (const auto& [uid, pod] : api_) {
      if (!pod.node.empty() && pod.phase != Phase::kFinished) AddPlainly(pod, usage);
    }
    return usage;
  }

  [[nodiscard]] Usage Believed() const {
    Usage usage;
    for (const NodeInfo* info : ledger_.NodeInfos())
      usage[info->node.name] = Gibibytes(info->occupancy.booked);
    return usage;
  }

  int binds = 0;
  int refusals = 0;

 private:
  struct Event {
    Pod pod;
    bool removed = false;
    Ledger::Revision revision = 0;
  };
  struct Write {
    Ledger::BookingId booking = 0;
    Pod pod;
  };

  std::size_t Pick(std::size_t count) { return random_() % count; }

  Pod* AnyPod() {
    return api_.empty() ? nullptr : &std::next(api_.begin(), static_cast<long>(Pick(api_.size())))->second;
  }

  void Announce(const Pod& pod, bool removed = false) {
    history_.push_back({.pod = pod, .removed = removed, .revision = history_.size() + 1});
  }

  void Create() {
    Pod pod = PodOf("p" + std::to_string(history_.size()), 1 + static_cast<int>(Pick(8)));
    for (std::size_t i = Pick(3); i > 0; --i) {
      const Role role = Pick(2) == 0 ? Role::kInit : Role::kSidecar;
      pod.request.containers.insert(
          pod.request.containers.begin(),
          Asking("c" + std::to_string(i), 1 + static_cast<int>(Pick(8)), role, 1 + Pick(2)));
    }
    Announce(api_[pod.uid] = pod);
  }

  // As bind does: from the watched pod if there is one, else from a fetched one.
  void Book() {
    const Pod* real = AnyPod();
    if (real == nullptr) return;
    const Pod* watched = ledger_.FindPod(real->uid);
    const Pod pod = watched != nullptr ? *watched : *real;
    if (!pod.node.empty()) return;
    const NodeInfo& info = *ledger_.FindNodeInfo(Pick(2) == 0 ? "a" : "b");
    const Node& node = info.node;
    const auto is_its_own = [&](const Allocation& it) { return it.owner.uid() == pod.uid; };
    SearchBudget budget;
    const auto fit =
        Place(pod.request, node, OccupancyWithout(info, is_its_own).booked, TightestFit(), budget);
    refusals += fit ? 0 : 1;
    if (!fit) return;
    const Pod placed = PlacedOn(pod, node.name, fit->placement);
    writes_.push_back({.booking = ledger_.Book(placed), .pod = placed});
  }

  Write TakeAnyWrite() {
    std::swap(writes_.front(), writes_[Pick(writes_.size())]);
    Write write = writes_.front();
    writes_.pop_front();
    return write;
  }

  void LandWrite() {
    if (writes_.empty()) return;
    const Write write = TakeAnyWrite();
    const auto real = api_.find(write.pod.uid);
    if (real == api_.end() || !real->second.node.empty()) {
      ledger_.Release(write.booking);
      return;
    }
    Announce(real->second = write.pod);
    landed_.push_back(write);
    ++binds;
  }

  void FailWrite() {
    if (!writes_.empty()) ledger_.Release(TakeAnyWrite().booking);
  }

  void Audit() {
    for (const Write& write : landed_) {
      const auto real = api_.find(write.pod.uid);
      if (real == api_.end() || real->second.phase == Phase::kFinished) ledger_.Release(write.booking);
    }
  }

  void MoveTo(Phase phase) {
    Pod* pod = AnyPod();
    if (pod == nullptr || pod->node.empty() || pod->phase >= phase) return;
    pod->phase = phase;
    Announce(*pod);
  }
  void Start() { MoveTo(Phase::kStarted); }
  void Finish() { MoveTo(Phase::kFinished); }

  void Delete() {
    const Pod* pod = AnyPod();
    if (pod == nullptr) return;
    Announce(*pod, true);
    api_.erase(history_.back().pod.uid);
  }

  void Apply(const Event& event) {
    if (event.removed) {
      ledger_.RemovePod(event.pod.uid, event.revision);
    } else {
      ledger_.PutPod(event.pod, event.revision);
    }
  }

  void Deliver() {
    if (list_ || delivered_ == history_.size()) return;
    last_heard_ = delivered_;
    Apply(history_[delivered_++]);
  }

  void Repeat() {
    if (!list_ && last_heard_) Apply(history_[*last_heard_]);
  }

  void LoseEvent() { delivered_ = std::min(delivered_ + 1, history_.size()); }

  // A list is a picture of one moment, and arrives later, in pieces.
  void BeginList() {
    list_.emplace();
    ledger_.BeginPodList();
    for (const auto& [uid, pod] : api_) {
      if (pod.phase != Phase::kFinished) list_->push_back(pod);
    }
    listed_ = history_.size();
  }

  void ListOne() {
    if (!list_ || list_->empty()) return;
    ledger_.PutPod(list_->back(), 0);
    list_->pop_back();
  }

  void EndList() {
    if (!list_) return;
    while (list_ && !list_->empty()) ListOne();
    ledger_.EndPodList(listed_);
    list_.reset();
    delivered_ = listed_;
    last_heard_.reset();
  }

  void RemakeNode() {
    ledger_.RemoveNode("a");
    ledger_.PutNode(NodeOf("a", sizes_.at("a")));
  }

  const Usage sizes_ = {{"a", {8, 16}}, {"b", {12, 12, 12}}};
  std::mt19937 random_;
  std::map<std::string, Pod> api_;
  std::vector<Event> history_;
  std::size_t delivered_ = 0;
  std::optional<std::size_t> last_heard_;
  std::optional<std::vector<Pod>> list_;
  std::size_t listed_ = 0;
  std::deque<Write> writes_;
  std::deque<Write> landed_;
  Ledger ledger_;
};

TEST(LedgerProperty, NoCardIsEverOverItsSizeAndNothingLeaks) {
  int binds = 0;
  int refusals = 0;
  for (unsigned seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    World world(seed);
    for (int step = 0; step < 300; ++step) {
      world.Step();
      ASSERT_NO_FATAL_FAILURE(world.ExpectSafe()) << "at step " << step;
    }
    world.Settle();
    ASSERT_EQ(world.Believed(), world.Truth());
    binds += world.binds;
    refusals += world.refusals;
  }
  EXPECT_GT(binds, 500) << "the runs must reach full cards to show anything";
  EXPECT_GT(refusals, 500);
}

}  // namespace
}  // namespace gpuslice::builders
