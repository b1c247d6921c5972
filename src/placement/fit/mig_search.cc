#include "placement/fit/mig_search.h"

#include <fmt/format.h>

#include <ranges>

#include "model/isolation.h"

namespace gpuslice {
namespace {

// The memory slices of all the instances that could still be created, each by itself. A large profile counts
// for more, and is the first to be lost.
int ProspectsOf(const Mig& mig, SliceMask taken) {
  int prospects = 0;
  for (const MigProfile& profile : mig.profiles) {
    for (const int start : profile.starts)
      prospects += (profile.SlicesAt(start) & taken) == 0 ? profile.slices : 0;
  }
  return prospects;
}

Refusal NoProfileHolds(const SearchInput& input, const ContainerGroup& group) {
  std::set<std::pair<Bytes, std::string>> offered;
  for (const std::size_t position : group.allowed) {
    const Card& card = input.node.cards[position];
    if (card.mig.kind == Mig::Kind::kDevice) offered.emplace(card.size, card.mig.profile);
    for (const MigProfile& profile : card.mig.profiles) offered.emplace(profile.size, profile.name);
  }
  std::string names;
  for (const auto& [size, name] : offered)
    names += fmt::format("{}{} of {}", names.empty() ? "" : ", ", name, ToString(size));
  const std::string_view named = input.request.containers[group.containers.front()].mig_profile.view();
  return RefusalOf(
      Refusal::Cause::kNoMig,
      Flaw(fmt::format(
               "needs a MIG instance {}that holds its memory and compute, but the profiles on offer are {}",
               named.empty() ? "" : fmt::format("of profile {} ", named), names),
           named.empty() ? "ask for less" : "name one of those that is large enough"),
      1);
}

}  // namespace

struct MigSearch::Progress {
  const Loads& booked;
  SearchBudget& budget;
  Choice choice;
  int retreats = 0;
  bool gave_up = false;
};

MigSearch::MigSearch(const SearchInput& input) : input_(input) {
  for (std::size_t group = 0; group < input.groups.size(); ++group) {
    const ContainerGroup& it = input.groups[group];
    if (instances_.emplace_back(InstancesFor(it)).empty()) {
      hopeless_ = NoProfileHolds(input, it);
      return;
    }
    if_taken_.push_back(WhyNoneIsFree(group));
    const bool only_starts = input.request.containers[it.containers.back()].role == Role::kInit;
    wants_.insert(wants_.end(), it.cards, {.group = group, .only_starts = only_starts});
  }
  std::ranges::stable_sort(wants_, std::greater(), [&](const Want& want) {
    return std::pair(!want.only_starts, instances_[want.group].front().load.memory);
  });
}

std::vector<MigSearch::Instance> MigSearch::InstancesFor(const ContainerGroup& group) const {
  std::vector<Instance> instances;
  for (const std::size_t position : group.allowed) {
    const Card& card = input_.node.cards[position];
    const std::optional<MigProfile> profile =
        ProfileFor(input_.request, group.containers, card, input_.node.units);
    if (!profile) continue;
    if (card.mig.kind == Mig::Kind::kDevice) {
      instances.push_back({.card = position,
                           .profile = profile->name,
                           .load = PeakLoad(input_.request, group.containers, card.size, input_.node.units)});
    }
    for (const int start : profile->starts) {
      instances.push_back(
          {.card = position, .profile = profile->name, .start = start, .load = LoadOf(*profile, start)});
    }
  }
  std::ranges::stable_sort(instances, {}, [](const Instance& it) { return it.load.memory; });
  return instances;
}

Refusal MigSearch::WhyNoneIsFree(std::size_t group) const {
  const std::vector<Instance>& instances = instances_[group];
  const auto open = std::ranges::find_if(
      instances, [&](const Instance& it) { return TakesPods(input_.node.cards[it.card]); });
  const std::size_t count = input_.groups[group].cards;
  if (open == instances.end()) {
    return {.reason = {.cause = Refusal::Cause::kCardsUnhealthy,
                       .cards = count,
                       .memory = instances.front().load.memory}};
  }
  const std::string needs = count == 1 ? "a MIG instance" : fmt::format("{} MIG instances", count);
  return RefusalOf(
      Refusal::Cause::kMigTaken,
      Flaw(fmt::format("needs {} of profile {}{}", needs, open->profile,
                       open->start ? ", but other instances are in the way of the positions that it can have"
                                   : " or larger, but too few such MIG devices are without a pod"),
           "ask for less or wait for a pod to end"));
}

std::expected<MigSearch::Choice, Refusal> MigSearch::Choose(const Occupancy& occupancy,
                                                            SearchBudget& budget) const {
  Progress progress{
      .booked = occupancy.booked, .budget = budget, .choice = {.charge = Loads(occupancy.booked.size())}};
  for (std::size_t group = 0; group < instances_.size(); ++group) {
    if (FreeFor(group, progress).size() < input_.groups[group].cards)
      return std::unexpected(if_taken_[group]);
  }
  if (ChooseFrom(0, progress)) return std::move(progress.choice);
  if (progress.gave_up) return std::unexpected(RefusalOf(Refusal::Cause::kSearchTooLong));
  if (instances_.size() == 1) return std::unexpected(if_taken_.front());
  return std::unexpected(
      RefusalOf(Refusal::Cause::kMigTaken, Flaw("needs a MIG instance for each container, and there is room "
                                                "for each but not for all of them together",
                                                "ask for less or wait for a pod to end")));
}

double MigSearch::CostOf(const Loads& booked, const Loads& charge) const {
  double cost = 0;
  for (std::size_t card = 0; card < charge.size(); ++card) {
    if (charge[card].pods > 0) cost += CardCost(card, booked[card], charge[card]);
  }
  return cost;
}

double MigSearch::CardCost(std::size_t card, Load booked, Load added) const {
  const Mig& mig = input_.node.cards[card].mig;
  return Mebibytes(added.memory) + ProspectsOf(mig, booked.slices) -
         ProspectsOf(mig, (booked + added).slices);
}

// An init container has ended before the app containers start, so it can have one of their instances.
const MigSearch::Instance* MigSearch::Reusable(const Want& want, const Choice& choice) const {
  const ContainerGroup& group = input_.groups[want.group];
  if (!want.only_starts || group.cards > 1) return nullptr;
  for (const auto& [other, instance] : choice.by_group) {
    const auto is_sidecar = [&](std::size_t it) {
      return input_.request.containers[it].role == Role::kSidecar;
    };
    if (std::ranges::any_of(input_.groups[other].containers, is_sidecar)) continue;
    const auto is_within = [&](const Instance& own) {
      const bool is_named = !input_.request.containers[group.containers.front()].mig_profile.view().empty();
      return own.card == instance->card && own.load.memory <= instance->load.memory &&
             (!own.start || own.load.compute <= instance->load.compute) &&
             (!is_named || own.profile == instance->profile);
    };
    if (std::ranges::any_of(instances_[want.group], is_within)) return instance;
  }
  return nullptr;
}

std::vector<const MigSearch::Instance*> MigSearch::FreeFor(std::size_t group,
                                                           const Progress& progress) const {
  std::vector<const Instance*> free;
  for (const Instance& instance : instances_[group]) {
    Load own = progress.choice.charge[instance.card];
    own.pods = 0;
    const Load taken = progress.booked[instance.card] + own;
    if (TakesLoad(input_.node.cards[instance.card], {.all = taken, .earlier = taken}, instance.load,
                  Sharing::kAny))
      free.push_back(&instance);
  }
  return free;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is the number of instances that the pod asks for.
bool MigSearch::ChooseFrom(std::size_t want, Progress& progress) const {
  if (want == wants_.size()) return true;
  Choice& choice = progress.choice;
  const std::size_t group = wants_[want].group;
  if (const Instance* reused = Reusable(wants_[want], choice)) {
    choice.by_group.emplace_back(group, reused);
    if (ChooseFrom(want + 1, progress)) return true;
    choice.by_group.pop_back();
    return false;
  }
  std::vector<std::tuple<Bytes, double, const Instance*>> ranked;
  for (const Instance* instance : FreeFor(group, progress)) {
    const Load taken = progress.booked[instance->card] + choice.charge[instance->card];
    ranked.emplace_back(input_.request.among_cards == Preference::kSpread ? taken.memory : Bytes(),
                        CardCost(instance->card, taken, instance->load), instance);
  }
  std::ranges::sort(ranked);
  for (const Instance* instance : std::views::elements<2>(ranked)) {
    const Load before = choice.charge[instance->card];
    choice.charge[instance->card] = before + instance->load;
    choice.charge[instance->card].pods = 1;
    choice.by_group.emplace_back(group, instance);
    if (ChooseFrom(want + 1, progress)) return true;
    choice.by_group.pop_back();
    choice.charge[instance->card] = before;
    progress.gave_up = progress.gave_up || !progress.budget.Allows(++progress.retreats);
    if (progress.gave_up) return false;
  }
  return false;
}

}  // namespace gpuslice
