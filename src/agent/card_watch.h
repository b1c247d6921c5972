#pragma once

#include <atomic>

#include "agent/devices/card_state.h"
#include "agent/devices/nvml_monitor.h"
#include "agent/grants/node_state.h"
#include "agent/publish/node_publisher.h"
#include "agent/settings.h"
#include "base/rate_limit.h"
#include "kube/events.h"

namespace gpuslice::agent {

// Keeps the state's cards as they are now: their health, the operator's cordons and foreign memory. It posts
// the events about those.
class CardWatch {
 public:
  // `discovery` is what the state's cards were found with.
  CardWatch(const Settings& settings, DiscoveryOptions discovery, NodeState& state,
            const NodePublisher& publisher, kube::Client& client);

  // Call it several times a second, from one thread.
  void Tick();

  // These are safe from any thread.
  // Whether each card has been heard of, and so its Xids are heard from now on.
  [[nodiscard]] bool HasHeardOfAll() const { return has_heard_of_all_; }
  // Whether the faults in the node's record have been taken over. Until then a broken card may look healthy.
  [[nodiscard]] bool KnowsHistory() const { return knows_history_; }
  // Whether a card that was left out could be offered now, or MIG devices have come or gone.
  [[nodiscard]] bool HaveCardsChanged() const { return have_cards_changed_; }
  [[nodiscard]] bool IsNvmlDown() const { return is_nvml_down_; }

 private:
  struct Watched {
    Card card;
    CardHealth health;
    ForeignMemory foreign;
    std::optional<NvmlMonitor::Sample> latest;
    Time heard_at;  // Of that.
    RateLimit xid_events{5, std::chrono::minutes(1)};
  };

  void TakeOverHistory(const TextMap& annotations);
  [[nodiscard]] std::vector<bool> CardsToRelease() const;  // For each of `cards_`.
  [[nodiscard]] bool ShowsNewCard(const CardReport& report) const;
  void TakeNews(const NvmlMonitor::News& news, const std::vector<bool>& released);
  void TakeXid(Watched& watched, std::uint64_t xid);
  void TakeSample(Watched& watched, const NvmlMonitor::Sample& sample, bool is_released);
  void Fail(Watched& watched, const Fault& fault);
  void NoteUse();
  void NoteForeign(Card& card, Bytes foreign);
  void Show();
  void PostOnNode(bool warning, const std::string& reason, const std::string& message);

  const Settings& settings_;
  const DiscoveryOptions discovery_;
  NodeState& state_;
  const NodePublisher& publisher_;
  const kube::EventPoster post_;
  const std::string boot_id_;
  const std::vector<Card> physical_;  // One for each index, among `cards_` and those that are left out.
  NvmlMonitor nvml_;
  std::vector<Watched> cards_;
  CardFigures figures_;
  Time next_use_;
  Time next_foreign_event_;
  std::atomic<bool> has_heard_of_all_ = false;
  std::atomic<bool> knows_history_ = false;
  std::atomic<bool> have_cards_changed_ = false;
  std::atomic<bool> is_nvml_down_ = false;
};

}  // namespace gpuslice::agent
