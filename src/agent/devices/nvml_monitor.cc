#include "agent/devices/nvml_monitor.h"

#include <fmt/format.h>

#include "agent/devices/card_faults.h"
#include "base/log.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// One card can block NVML for all, so a card that is late among others is not blamed until it is late alone.
constexpr Duration kDeadlineAmongOthers = 4s;
constexpr Duration kDeadlineAlone = 6s;

bool Covers(const NvmlProcess* process, const CardName& card) {
  return process != nullptr && std::ranges::contains(process->cards(), card) &&
         !process->IsLate(card.index, kDeadlineAmongOthers);
}

bool HasEveryCardOpen(const NvmlProcess& process) {
  return std::ranges::all_of(process.cards(), [&](const CardName& card) {
    return process.HasReported(card.index) && Covers(&process, card);
  });
}

}  // namespace

NvmlMonitor::NvmlMonitor(DiscoveryOptions options, const std::vector<Card>& cards, bool has_other_cards,
                         Duration pause)
    : options_(std::move(options)), has_other_cards_(has_other_cards), pause_(pause) {
  for (const Card& card : cards)
    targets_.push_back({.name = {.index = card.index, .uuid = PhysicalId(card)}});
}

NvmlMonitor::News NvmlMonitor::Poll(const std::vector<bool>& released) {
  News news;
  if (replaced_) ReadShared(*replaced_, news);
  if (shared_) ReadShared(*shared_, news);
  SuspectLateCards();
  std::vector<CardName> held;
  for (std::size_t card = 0; card < targets_.size(); ++card) {
    Look(card, released[card] || targets_[card].is_suspect, news);
    if (!released[card] && !targets_[card].is_suspect) held.push_back(targets_[card].name);
  }
  Share(std::move(held));
  return news;
}

std::size_t NvmlMonitor::PositionOf(int index) const {
  const auto found =
      std::ranges::find(targets_, index, [](const Target& target) { return target.name.index; });
  return static_cast<std::size_t>(found - targets_.begin());
}

void NvmlMonitor::ReadShared(NvmlProcess& process, News& news) {
  NvmlProcess::News read = process.Read();
  for (const auto& [index, number, gpu_instance] : read.xids)
    news.xids.push_back({.card = PositionOf(index), .number = number, .gpu_instance = gpu_instance});
  for (const auto& [index, why] : read.why_no_xids) {
    if (!std::exchange(targets_[PositionOf(index)].has_warned, true)) {
      log::Warn(
          fmt::format("cannot listen for the Xids of card {} ({}); trying again every second", index, why));
    }
  }
  for (CardReport& report : read.reports) {
    const std::size_t card = PositionOf(report.index);
    if (targets_[card].is_suspect) continue;
    targets_[card].is_suspect = !report.failure.empty();
    targets_[card].next_look = Clock::now() + pause_;
    news.samples.push_back({.card = card, .report = std::move(report), .is_watched = true});
  }
}

void NvmlMonitor::SuspectLateCards() {
  if (!shared_) return;
  for (const CardName& card : shared_->cards()) {
    Target& target = targets_[PositionOf(card.index)];
    if (target.is_suspect || Covers(shared_.get(), card) || Covers(replaced_.get(), card)) continue;
    target.is_suspect = true;
    target.next_look = Clock::now();
  }
}

void NvmlMonitor::Share(std::vector<CardName> cards) {
  if (cards.empty()) shared_.reset();
  if (!shared_ || HasEveryCardOpen(*shared_)) replaced_.reset();
  const bool is_right =
      shared_ && shared_->cards() == cards &&
      std::ranges::all_of(cards, [&](const CardName& card) { return Covers(shared_.get(), card); });
  if (cards.empty() || is_right || Clock::now() < next_share_) return;
  next_share_ = Clock::now() + (shared_ && shared_->error() ? pause_ : 1s);
  if (!replaced_) replaced_ = std::move(shared_);
  const bool attaches_all = !has_other_cards_ && cards.size() == targets_.size();
  shared_ = std::make_unique<NvmlProcess>(
      NvmlOrder{.options = options_, .attaches_all = attaches_all, .cards = std::move(cards)});
}

void NvmlMonitor::Look(std::size_t card, bool is_wanted, News& news) {
  Target& target = targets_[card];
  if (!target.look) {
    if (is_wanted && Clock::now() >= target.next_look)
      target.look = std::make_unique<NvmlProcess>(NvmlOrder{.options = options_, .cards = {target.name}});
    return;
  }
  const std::vector<CardReport> reports = target.look->Read().reports;
  if (reports.empty() && !target.look->IsLate(target.name.index, kDeadlineAlone)) return;
  const std::optional<Error>& error = target.look->error();
  const CardReport silence{.index = target.name.index, .failure = error ? error->cause : kNvmlHangs};
  news.samples.push_back({.card = card,
                          .report = reports.empty() ? silence : reports.back(),
                          .nvml_is_down = error && !target.look->count()});
  target.is_suspect = !news.samples.back().report.failure.empty();
  target.next_look = Clock::now() + pause_;
  target.look.reset();
}

}  // namespace gpuslice::agent
