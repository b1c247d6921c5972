#include "scheduler/controllers/claim_reviewer.h"

namespace gpuslice::scheduler {
namespace {

constexpr Duration kClaimReviewInterval = std::chrono::milliseconds(500);
constexpr Duration kLongestClaimReview = std::chrono::milliseconds(10);  // Of one tick.
constexpr Duration kAllowedCardsLife = std::chrono::minutes(1);

}  // namespace

void ClaimReviewer::Tick() {
  const Time started = Clock::now();
  if (started >= next_forgetting_) {
    next_forgetting_ = started + kAllowedCardsLife;
    cache_.WithLedger(&Ledger::ForgetAllowedCards);
  }
  if (due_.empty() && started >= next_round_) {
    next_round_ = started + kClaimReviewInterval;
    due_.assign_range(cache_.ClaimWaitersToReview());
  }
  std::map<std::string, std::vector<std::string>> allowed_by_rules;
  for (; !due_.empty() && Clock::now() - started < kLongestClaimReview; due_.pop_front()) {
    const auto& [uid, node_rules, may_lack_offers] = due_.front();
    std::optional<std::vector<std::string_view>> nodes;
    if (may_lack_offers) {
      const auto [allowed, is_new] = allowed_by_rules.try_emplace(std::string(node_rules.view()));
      if (is_new) allowed->second = nodes_.ClaimNodesAllowedBy(node_rules.view());
      nodes.emplace(allowed->second.begin(), allowed->second.end());
    }
    cache_.ReviewClaimWaiter(uid, std::move(nodes), Clock::now());
  }
}

}  // namespace gpuslice::scheduler
