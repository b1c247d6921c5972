#include "agent/card_state.h"

namespace gpuslice::agent {
namespace {

constexpr int kLongestProbation = 64;  // Times the first.
constexpr std::size_t kReadingsKept = 4;

}  // namespace

bool CardHealth::Fail(const std::string& why, Time now) {
  last_fault_ = now;
  if (!fault_.empty()) return false;
  fault_ = why;
  probation_ = now < forgiven_at_ ? std::min(2 * probation_, kLongestProbation * first_) : first_;
  return true;
}

bool CardHealth::Pass(Time now) {
  if (fault_.empty() || now - last_fault_ < probation_) return false;
  fault_.clear();
  forgiven_at_ = now + (kLongestProbation * first_);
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
