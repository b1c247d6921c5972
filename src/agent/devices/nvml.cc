#include "agent/devices/nvml.h"

#include <fmt/format.h>

#include <list>
#include <ranges>

#include "agent/devices/card_faults.h"
#include "agent/devices/nvml_process.h"
#include "agent/devices/nvml_tasks.h"
#include "api/card_list.h"
#include "base/log.h"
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
            .numa_node = report.numa_node,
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

Card OnDemandCard(Card card, const std::vector<MigProfile>& profiles) {
  if (profiles.empty()) {
    SetFault(card, WhyUnusable({.mode = CardReport::Mode::kNoProfiles}).value_or(Fault()));
    return card;
  }
  SetFault(card, {});
  card.size = profiles.back().size;
  card.mig = {.kind = Mig::Kind::kOnDemand, .profiles = profiles};
  return card;
}

LinksByUuid LinksOf(std::vector<Card> cards, const DiscoveryOptions& options) {
  std::erase_if(cards, IsMig);
  if (cards.size() < 2) return {};
  Result<LinksByUuid> links = AskForLinks(options, cards);
  if (!links) log::Warn("the links between the cards are not known: " + links.error().Text());
  return std::move(links).value_or(LinksByUuid());
}

}  // namespace

std::string Describe(const Card& card) {
  return fmt::format("card {}: {}, {} bytes ({}), /dev/nvidia{}, {}{}", IndexOf(card), card.id,
                     card.size.count(), ToString(card.size), card.minor, card.model,
                     card.mig.kind == Mig::Kind::kOnDemand ? ", MIG on demand" : "");
}

std::string DescribeLeftOut(const Card& card) {
  return fmt::format("card {} is left out: {}; {}", IndexOf(card), card.fault, card.remedy);
}

bool IsListed(const Card& card, const std::vector<std::string>& entries) {
  return std::ranges::any_of(entries, [&](const std::string& entry) {
    return EqualsIgnoreCase(entry, "all") || NamesCard(entry, card);
  });
}

std::vector<Card> CardsFrom(const CardReport& report, const DiscoveryOptions& options) {
  const Card whole = CardFrom(report, options);
  if (report.mode != CardReport::Mode::kMig) return {whole};
  if (IsListed(whole, options.on_demand)) return {OnDemandCard(whole, report.mig_profiles)};
  if (report.mig_devices.empty()) return {whole};
  std::vector<Card> cards;
  for (const CardReport::MigDevice& device : report.mig_devices) {
    cards.push_back(CardFrom(ReportOn({.id = device.uuid, .mig = device.mig}, report), options));
    cards.back().mig = device.mig;
  }
  return cards;
}

Result<Discovery> DiscoverCards(const DiscoveryOptions& options) {
  const auto reports = CardSearch(options).Run();
  if (!reports) return std::unexpected(reports.error());
  if (reports->empty())
    return FailedError("NVML shows no card", "in a pod, set NVIDIA_VISIBLE_DEVICES=all on the agent");
  Discovery found;
  for (const auto& [index, report] : *reports) {
    for (Card& card : CardsFrom(report, options))
      (card.healthy ? found.cards : found.left_out).push_back(std::move(card));
  }
  found.links = LinksOf(found.cards, options);
  if (!found.cards.empty()) return found;
  return FailedError(Join({std::from_range, std::views::transform(found.left_out, DescribeLeftOut)}, "; "));
}

}  // namespace gpuslice::agent
