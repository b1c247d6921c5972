#include "agent/card_watch.h"

#include <fmt/format.h>

#include <ranges>

#include "agent/devices/offered_cards.h"
#include "agent/limits/readings.h"
#include "agent/state/state_files.h"
#include "api/card_list.h"
#include "api/records.h"
#include "base/programs.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

std::string Title(const Card& card) { return fmt::format("Card {} ({})", IndexOf(card), card.id); }

std::vector<Card> CardsToMonitor(const Node& node) {
  std::vector<Card> cards;
  for (const std::vector<Card>* list : {&node.cards, &node.left_out}) {
    for (const Card& card : *list) {
      if (!std::ranges::contains(cards, card.index, &Card::index)) cards.push_back(card);
    }
  }
  return cards;
}

}  // namespace

CardWatch::CardWatch(const Settings& settings, DiscoveryOptions discovery, NodeState& state,
                     const NodePublisher& publisher, kube::Client& client)
    : settings_(settings),
      discovery_(std::move(discovery)),
      state_(state),
      publisher_(publisher),
      post_(kube::PosterOn(client)),
      boot_id_(BootId()),
      physical_(CardsToMonitor(state.node())),
      nvml_(discovery_, physical_, state.node().excluded_cards > 0, settings.PauseBetweenLooks()) {
  for (const Card& card : state.node().cards) {
    cards_.push_back({.card = card, .health = CardHealth(std::chrono::seconds(settings.recovery_seconds))});
    cards_.back().health.TakeOver(card, boot_id_, Clock::now());
  }
  Show();
}

void CardWatch::Tick() {
  const std::vector<bool> released = CardsToRelease();
  // A card is kept open while any of its MIG devices is.
  std::vector<bool> all_released(physical_.size(), true);
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    const auto parent = std::ranges::find(physical_, cards_[card].card.index, &Card::index);
    if (!released[card]) all_released[static_cast<std::size_t>(parent - physical_.begin())] = false;
  }
  TakeNews(nvml_.Poll(all_released), released);
  if (Clock::now() >= next_use_) NoteUse();
  Show();
  has_heard_of_all_ =
      std::ranges::all_of(cards_, [](const Watched& each) { return each.latest.has_value(); });
  is_nvml_down_ = std::ranges::all_of(
      cards_, [](const Watched& each) { return each.latest && each.latest->nvml_is_down; });
}

void CardWatch::TakeNews(const NvmlMonitor::News& news, const std::vector<bool>& released) {
  for (const auto& [position, number, gpu_instance] : news.xids) {
    for (Watched& watched : cards_) {
      const Mig& mig = watched.card.mig;
      const bool is_anothers =
          mig.kind == Mig::Kind::kDevice && gpu_instance && gpu_instance != mig.gpu_instance;
      if (watched.card.index == physical_[position].index && !is_anothers) TakeXid(watched, number);
    }
  }
  for (const NvmlMonitor::Sample& sample : news.samples) {
    if (ShowsNewCard(sample.report)) have_cards_changed_ = true;
    for (std::size_t card = 0; card < cards_.size(); ++card) {
      if (cards_[card].card.index != physical_[sample.card].index) continue;
      NvmlMonitor::Sample own = sample;
      own.report = ReportOn(cards_[card].card, sample.report);
      TakeSample(cards_[card], own, released[card]);
      if (own.report.mode == CardReport::Mode::kDeviceIsGone && state_.KnowsPods() &&
          !BusyCards(state_.Take(), state_.node()).contains(cards_[card].card.id))
        have_cards_changed_ = true;
    }
  }
}

bool CardWatch::ShowsNewCard(const CardReport& report) const {
  const std::vector<Card>& offered = state_.node().cards;
  // Of a card that is excluded, only the MIG devices that had pods are offered.
  if (std::ranges::any_of(offered,
                          [&](const Card& it) { return it.index == report.index && it.most_pods == 0; }))
    return false;
  return std::ranges::any_of(CardsFrom(report, discovery_), [&](const Card& card) {
    const auto known = std::ranges::find(offered, card.id, &Card::id);
    return card.healthy && (known == offered.end() || known->mig.kind != card.mig.kind);
  });
}

// The agent may have started before the API server answered.
void CardWatch::TakeOverHistory(const TextMap& annotations) {
  const Node recorded = RecordedNode(annotations);
  for (Watched& watched : cards_) {
    if (const Card* was = FindRecorded(recorded, watched.card.id))
      watched.health.TakeOver(*was, boot_id_, Clock::now());
  }
}

std::vector<bool> CardWatch::CardsToRelease() const {
  std::vector<bool> released(cards_.size());
  const Node now = state_.NodeNow();
  std::optional<std::set<std::string>> busy;
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    // One that is about to return is opened first, so that its first Xid in service is heard.
    released[card] =
        state_.KnowsPods() && (now.cards[card].cordoned || !cards_[card].health.IsFit(Clock::now()));
    if (!released[card]) continue;
    if (!busy) busy = BusyCards(state_.Take(), now);
    released[card] = !busy->contains(now.cards[card].id);
  }
  return released;
}

void CardWatch::TakeXid(Watched& watched, std::uint64_t xid) {
  if (settings_.ignored_xids.contains(xid)) {
    log::Debug(fmt::format("{} reports Xid {}, which is ignored", Title(watched.card), xid));
    return;
  }
  const bool has_verdict =
      watched.latest && watched.latest->report.recovery_action != CardReport::Action::kUnknown;
  if (const std::optional<Fault> fault = FaultOfXid(xid, watched.card, has_verdict)) {
    Fail(watched, *fault);
  } else if (watched.xid_events.Allows(Clock::now())) {
    PostOnNode(true, "GPUXid",
               fmt::format("{} reported Xid {}, {}. That does not take the card out of service",
                           Title(watched.card), xid,
                           IsProgramsXid(xid) ? "which ends the program that caused it and no other"
                                              : "which asks for no action by itself"));
  }
}

void CardWatch::TakeSample(Watched& watched, const NvmlMonitor::Sample& sample, bool is_released) {
  watched.latest = sample;
  watched.heard_at = Clock::now();
  if (const auto fault = WhyUnusable(sample.report)) Fail(watched, *fault);
  if (const auto fault = watched.health.Hear(sample.report)) Fail(watched, *fault);
  if ((sample.is_watched || is_released) && watched.health.Pass(Clock::now())) {
    PostOnNode(false, "GPURecovered",
               fmt::format("{} is back in service after {} s without a fault", Title(watched.card),
                           watched.health.probation() / 1s));
  }
}

void CardWatch::Fail(Watched& watched, const Fault& fault) {
  const std::string reset_id = fmt::format("{}/{}/{}", boot_id_, IndexOf(watched.card), UnixNanoseconds());
  if (!watched.health.Fail(fault, reset_id, Clock::now())) return;
  ++figures_.faults[watched.card.id];
  Show();
  std::string message = fmt::format("{} is out of service, because {}. ", Title(watched.card), fault.cause);
  message += fault.kind == Fault::Kind::kPassing
                 ? fmt::format("It returns after {} s without a fault", watched.health.probation() / 1s)
                 : "It does not return by itself: " + fault.remedy;
  PostOnNode(true, "GPUUnhealthy", message);
  const NodeState::Snapshot known = state_.Take();
  for (const Pod* pod : PodsOn(watched.card.id, known, state_.node())) {
    post_({.kind = "Pod",
           .object = kube::RefTo(*pod),
           .reason = "GPUUnhealthy",
           .message = message + ". This pod is left on it; delete the pod to have it placed again",
           .component = kAgentProgram});
  }
}

void CardWatch::NoteUse() {
  next_use_ = Clock::now() + 1s;
  UsedMemory& used = figures_.used;
  used.clear();
  figures_.busy.clear();
  for (const Watched& watched : cards_) {
    figures_.heard_at[watched.card.id] = watched.heard_at;
    if (watched.latest && watched.latest->report.memory)
      used[watched.card.id] = watched.latest->report.memory->used;
    if (watched.latest && watched.latest->report.busy_percent)
      figures_.busy[watched.card.id] = *watched.latest->report.busy_percent / 100.0;
  }
  if (!state_.KnowsPods()) return;
  const bool is_idle =
      std::ranges::all_of(used, [](const auto& entry) { return entry.second < ForeignMemory::kStep; });
  const Readings readings = is_idle ? Readings() : TakeReadings(state_, settings_.limits.folder);
  const std::vector<Bytes> by_pods = is_idle ? std::vector<Bytes>(cards_.size()) : UsedByPods(readings);
  figures_.uncounted = used;
  for (const ContainerUse& use : readings.containers) {
    if (const auto rest = figures_.uncounted.find(use.card); rest != figures_.uncounted.end())
      rest->second = rest->second - use.used;
  }
  for (auto [watched, by_its_pods] : std::views::zip(cards_, by_pods)) {
    if (const auto found = used.find(watched.card.id); found != used.end())
      NoteForeign(watched.card, watched.foreign.Take(found->second, by_its_pods));
  }
}

void CardWatch::NoteForeign(Card& card, Bytes foreign) {
  if (card.foreign == Bytes() && foreign > Bytes() && Clock::now() >= next_foreign_event_) {
    next_foreign_event_ = Clock::now() + 1min;
    PostOnNode(
        true, "GPUForeignMemory",
        fmt::format("{} has {} in use by processes that are not gpuslice's pods; find them with nvidia-smi",
                    Title(card), ToString(foreign)));
  }
  card.foreign = foreign;
  card.withheld = settings_.subtracts_foreign ? foreign : Bytes();
}

void CardWatch::Show() {
  const bool has_listed = publisher_.HasListed();
  const TextMap annotations = publisher_.Seen().value_or(SeenNode{}).annotations;
  if (has_listed && !knows_history_) TakeOverHistory(annotations);
  const std::vector<std::string> cleared = SplitWords(ValueOf(annotations, kClearedFaultsAnnotation));
  const Result<NodeConfig> choices = Overridden(settings_.choices, annotations);
  Node now;
  for (Watched& watched : cards_) {
    if (watched.health.Overrule(cleared)) {
      PostOnNode(false, "GPURecovered",
                 Title(watched.card) + " is back in service, because an operator has uncordoned it");
    }
    Card& card = now.cards.emplace_back(watched.card);
    watched.health.WriteTo(card);
    if (choices && IsLeaving(card, *choices)) card.most_pods = 0;
  }
  for (const char* annotation : kCordonAnnotations) Cordon(now, ValueOf(annotations, annotation));
  const Node before = state_.NodeNow();
  state_.SetCardsNow(now.cards, figures_);
  knows_history_ = has_listed;
  for (const auto& [was, is] : std::views::zip(before.cards, now.cards)) {
    if (was.cordoned != is.cordoned)
      log::Info(fmt::format("card {} is {}", IndexOf(is), is.cordoned ? "cordoned" : "open again"));
  }
}

void CardWatch::PostOnNode(bool warning, const std::string& reason, const std::string& message) {
  (warning ? log::Warn : log::Info)(message);
  kube::Event event = kube::EventOnNode(state_.node().name, reason, message);
  event.warning = warning;
  post_(event);
}

}  // namespace gpuslice::agent
