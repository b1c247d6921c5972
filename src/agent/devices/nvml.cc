#include "agent/devices/nvml.h"

#include <fmt/format.h>

#include <list>
#include <ranges>

#include "agent/devices/card_faults.h"
#include "agent/devices/nvml_process.h"
#include "base/text.h"
#include "base/threads.h"
#include "limiter/format/limits.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// One process asks for all the cards. If that is slow, each card that is missing gets one of its own, so
// that a card that hangs hides no other.
class CardSearch {
 public:
  explicit CardSearch(const DiscoveryOptions& options) : options_(options) {
    processes_.emplace_back(NvmlOrder{.options = options, .attaches_all = true});
  }

  Result<std::map<int, CardReport>> Run() {
    constexpr Duration kSlow = 3s;
    constexpr Duration kDeadline = 12s;  // Since the last answer.
    const Time started = Clock::now();
    Time answered = started;
    while (!count_ || std::cmp_less(reports_.size(), *count_)) {
      Sleep({}, 5ms);
      if (Collect()) answered = Clock::now();
      const std::optional<Error>& error = processes_.front().error();
      if (!count_ && error) return std::unexpected(*error);
      if (Clock::now() - started > kSlow || error) AskSeparately();
      if (Clock::now() - answered > (count_ ? kDeadline : 5 * kDeadline)) break;
    }
    if (!count_)
      return FailedError("NVML does not start within a minute", "check that nvidia-smi works on the node");
    for (int index = 0; index < *count_; ++index)
      reports_.try_emplace(index, CardReport{.index = index, .failure = kNvmlHangs});
    return std::move(reports_);
  }

 private:
  // Returns whether anything is new.
  bool Collect() {
    const auto before = std::pair(count_, reports_.size());
    for (NvmlProcess& process : processes_) {
      for (const CardReport& report : process.Read().reports) reports_.try_emplace(report.index, report);
      if (!count_) count_ = process.count();
    }
    return before != std::pair(count_, reports_.size());
  }

  void AskSeparately() {
    if (!count_ && processes_.size() == 1) processes_.emplace_back(NvmlOrder{.options = options_});
    if (!count_ || std::exchange(has_asked_separately_, true)) return;
    for (int index = 0; index < *count_; ++index) {
      if (!reports_.contains(index))
        processes_.emplace_back(NvmlOrder{.options = options_, .cards = {{.index = index}}});
    }
  }

  const DiscoveryOptions& options_;
  std::list<NvmlProcess> processes_;
  std::optional<int> count_;
  std::map<int, CardReport> reports_;
  bool has_asked_separately_ = false;
};

}  // namespace

std::string Describe(const Card& card) {
  return fmt::format("card {}: {}, {} bytes ({}), /dev/nvidia{}, {}", card.index, card.id, card.size.count(),
                     ToString(card.size), card.minor, card.model);
}

std::string DescribeLeftOut(const Card& card) {
  return fmt::format("card {} is left out: {}; {}", card.index, card.fault, card.remedy);
}

Card CardFrom(const CardReport& report, const DiscoveryOptions& options) {
  Bytes usable = options.unified_size;
  if (report.memory)
    usable = report.memory->total - (options.counts_total ? Bytes() : report.memory->reserved);
  const auto by_threads =
      static_cast<std::int64_t>(share::ContextBytesFor(static_cast<std::uint64_t>(report.threads)));
  Card card{.id = report.uuid,
            .index = report.index,
            .minor = report.minor,
            .model = report.model,
            .size = usable - options.reserve,
            .context = options.context.value_or(Bytes(report.threads > 0 ? by_threads : 0))};
  std::optional<Fault> fault = WhyUnusable(report);
  if (!fault && usable == Bytes()) {
    fault = {.cause = "it does not report its memory",
             .remedy = "if it shares the host's, give it a size with --unified-memory-size"};
  }
  if (!fault && usable <= options.reserve) {
    fault = {.cause = "--reserve-memory leaves nothing of its " + ToString(usable),
             .remedy = "hold back less"};
  }
  if (fault) SetFault(card, *fault);
  return card;
}

Result<Discovery> DiscoverCards(const DiscoveryOptions& options) {
  const auto reports = CardSearch(options).Run();
  if (!reports) return std::unexpected(reports.error());
  if (reports->empty())
    return FailedError("NVML shows no card", "in a pod, set NVIDIA_VISIBLE_DEVICES=all on the agent");
  Discovery found;
  for (const auto& [index, report] : *reports) {
    Card card = CardFrom(report, options);
    (card.healthy ? found.cards : found.left_out).push_back(std::move(card));
  }
  if (!found.cards.empty()) return found;
  return FailedError(Join({std::from_range, std::views::transform(found.left_out, DescribeLeftOut)}, "; "));
}

}  // namespace gpuslice::agent
