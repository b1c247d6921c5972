#include "agent/card_watch.h"

#include <format>
#include <ranges>

#include "agent/program.h"
#include "agent/readings.h"
#include "dialect/card_list.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

std::string Title(const Card& card) { return std::format("Card {} ({})", card.index, card.id); }

}  // namespace

CardWatch::CardWatch(const Settings& settings, NodeState& state, const NodePublisher& publisher,
                     kube::Client& client)
    : settings_(settings),
      state_(state),
      publisher_(publisher),
      post_(kube::PosterOn(client)),
      probe_(settings.discovery, state.node().cards),
      health_(state.node().cards.size(), CardHealth(std::chrono::seconds(settings.recovery_seconds))),
      foreign_(state.node().cards.size()),
      cards_(state.node().cards) {
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    if (!cards_[card].healthy)
      health_[card].Fail(FirstOf({cards_[card].fault, "it was out of service"}), Clock::now());
  }
  Check();
  Show();
}

void CardWatch::Tick() {
  if (const auto xid = probe_.Wait(250ms)) {
    if (settings_.ignored_xids.contains(xid->number)) {
      log::Debug(std::format("{} reports Xid {}, which is ignored", Title(cards_[xid->card]), xid->number));
    } else {
      Fail(xid->card, std::format("it reported Xid {}", xid->number));
    }
  }
  if (Clock::now() >= next_check_) Check();
  Show();
}

void CardWatch::Check() {
  next_check_ = Clock::now() + 1s;
  const std::vector<Probe::Sample> samples = probe_.Check();
  const bool is_idle = std::ranges::all_of(
      samples, [](const Probe::Sample& sample) { return sample.used < ForeignMemory::kStep; });
  const std::vector<Bytes> by_pods = is_idle ? std::vector<Bytes>(cards_.size())
                                             : UsedByPods(TakeReadings(state_, settings_.confinement.folder));
  used_.clear();
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    const Probe::Sample& sample = samples[card];
    if (!sample.failure.empty()) {
      Fail(card, sample.failure);
    } else if (health_[card].Pass(Clock::now())) {
      PostOnNode(false, "GPURecovered",
                 std::format("{} is back in service after {} s without a fault", Title(cards_[card]),
                             health_[card].probation() / 1s));
    }
    if (!sample.used) continue;
    used_[cards_[card].id] = *sample.used;
    if (state_.KnowsPods()) NoteForeign(card, foreign_[card].Take(*sample.used, by_pods[card]));
  }
}

void CardWatch::Fail(std::size_t card, const std::string& why) {
  if (!health_[card].Fail(why, Clock::now())) return;
  Show();
  const std::string message =
      std::format("{} is out of service, because {}. It returns after {} s without a fault",
                  Title(cards_[card]), why, health_[card].probation() / 1s);
  PostOnNode(true, "GPUUnhealthy", message);
  for (const Pod& pod : TakeReadings(state_, settings_.confinement.folder).pods) {
    if (ChargeOf(pod, state_.node())[card] == Load{}) continue;
    Post({.kind = "Pod",
          .object = kube::RefTo(pod),
          .reason = "GPUUnhealthy",
          .message = message + ". This pod is left on it; delete the pod to have it placed again"});
  }
}

void CardWatch::NoteForeign(std::size_t card, Bytes foreign) {
  Card& shown = cards_[card];
  if (shown.foreign == Bytes() && foreign > Bytes() && Clock::now() >= next_foreign_event_) {
    next_foreign_event_ = Clock::now() + 1min;
    PostOnNode(
        true, "GPUForeignMemory",
        std::format("{} has {} in use by processes that are not gpuslice's pods; find them with nvidia-smi",
                    Title(shown), ToString(foreign)));
  }
  shown.foreign = foreign;
  shown.withheld = settings_.subtracts_foreign ? foreign : Bytes();
}

void CardWatch::Show() {
  Node now{.cards = cards_};
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    now.cards[card].fault = health_[card].fault();
    now.cards[card].healthy = health_[card].fault().empty();
  }
  const TextMap annotations = publisher_.Seen().value_or(SeenNode{}).annotations;
  for (const char* annotation : kCordonAnnotations) Cordon(now, ValueOf(annotations, annotation));
  const Node before = state_.NodeNow();
  state_.SetCardsNow(now.cards, used_);
  for (const auto& [was, is] : std::views::zip(before.cards, now.cards)) {
    if (was.cordoned != is.cordoned)
      log::Info(std::format("card {} is {}", is.index, is.cordoned ? "cordoned" : "open again"));
  }
}

void CardWatch::Post(kube::Event event) {
  event.component = kProgram;
  post_(event);
}

void CardWatch::PostOnNode(bool warning, const std::string& reason, const std::string& message) {
  (warning ? log::Warn : log::Info)(message);
  Post({.kind = "Node",
        .object = kube::NodeRef(state_.node().name),
        .warning = warning,
        .reason = reason,
        .message = message});
}

}  // namespace gpuslice::agent
