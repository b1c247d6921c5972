#include "agent/devices/card_state.h"

#include <algorithm>

namespace gpuslice::agent {
namespace {

constexpr int kLongestProbation = 64;  // Times the first.
constexpr std::size_t kReadingsKept = 4;

}  // namespace

void CardHealth::TakeOver(const Card& recorded, const std::string& boot_id, Time now) {
  const bool has_rebooted = !recorded.reset_id.empty() && !recorded.reset_id.starts_with(boot_id);
  if (has_rebooted) return;
  if (recorded.healthy) {
    if (fault_.cause.empty()) reset_id_ = recorded.reset_id;
    return;
  }
  Fail({.kind = recorded.reset_id.empty() ? Fault::Kind::kPassing : Fault::Kind::kNeedsReset,
        .cause = recorded.fault.empty() ? "it was out of service" : recorded.fault,
        .remedy = recorded.remedy},
       recorded.reset_id, now);
}

void CardHealth::WriteTo(Card& card) const {
  SetFault(card, fault_);
  card.reset_id = reset_id_;
}

bool CardHealth::Fail(const Fault& fault, const std::string& reset_id, Time now) {
  last_fault_ = now;
  const bool needs_reset = fault.kind == Fault::Kind::kNeedsReset;
  if (needs_reset) driver_asks_nothing_ = false;
  if (fault_.cause.empty()) {
    probation_ = now < forgiven_at_ ? std::min(2 * probation_, kLongestProbation * first_) : first_;
  } else if (fault.kind <= fault_.kind) {
    return false;
  }
  fault_ = fault;
  reset_id_ = needs_reset ? reset_id : "";
  overruled_verdict_.reset();
  return true;
}

std::optional<Fault> CardHealth::Hear(const CardReport& report) {
  std::optional<Fault> verdict = DriversVerdict(report);
  driver_asks_nothing_ = !verdict && report.recovery_action == CardReport::Action::kNone;
  if (!fault_.cause.empty() || reset_id_.empty()) return verdict;
  if (!overruled_verdict_) overruled_verdict_ = verdict;
  if (verdict == overruled_verdict_ && verdict) return std::nullopt;
  if (report.failure.empty()) reset_id_.clear();
  return verdict;
}

bool CardHealth::IsFit(Time now) const {
  return fault_.cause.empty() || (now - last_fault_ >= probation_ &&
                                  (fault_.kind != Fault::Kind::kNeedsReset || driver_asks_nothing_));
}

bool CardHealth::Pass(Time now) {
  if (fault_.cause.empty() || !IsFit(now)) return false;
  fault_ = {};
  reset_id_.clear();
  forgiven_at_ = now + (kLongestProbation * first_);
  return true;
}

bool CardHealth::Overrule(const std::vector<std::string>& reset_ids) {
  if (fault_.kind != Fault::Kind::kNeedsReset || !std::ranges::contains(reset_ids, reset_id_)) return false;
  fault_ = {};
  return true;
}

Bytes ForeignMemory::Take(Bytes used, Bytes used_by_pods) {
  recent_.push_back(used - used_by_pods);
  if (recent_.size() > kReadingsKept) recent_.pop_front();
  if (recent_.size() < kReadingsKept) return believed_;
  // Less than a step is the driver's own, or what the limiter has not counted yet.
  const auto in_steps = [](Bytes size) {
    return size < kStep ? Bytes() : kStep * ((size.count() + kStep.count() - 1) / kStep.count());
  };
  const auto [least, most] = std::ranges::minmax(recent_);
  believed_ = std::clamp(believed_, in_steps(least), in_steps(most));
  return believed_;
}

}  // namespace gpuslice::agent
