#include "api/compat/gpushare.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/text.h"
#include "model/charge.h"

namespace gpuslice::gpushare {
namespace {

// Written by Alibaba's hosted scheduler: {"<position in spec.containers>": {"<card>": amount}}.
constexpr std::string_view kAllocation = "scheduler.framework.gpushare.allocation";

// What is not a number names no card, so the pod is booked cautiously.
std::string CardId(std::string_view index) { return MinorId(ParseInteger(Trim(index)).value_or(-1)); }

void ReadAllocation(const Json& pod, std::string_view text, Placement& placement) {
  const auto allocation = ParseJson(text);
  if (!allocation) return;
  std::size_t position = 0;
  for (const Json& container : ItemsOf(At(pod, "spec", "containers"))) {
    std::vector<std::string> ids;
    for (const auto& card : MembersOf(At(*allocation, std::to_string(position++)))) {
      ids.push_back(CardId(card.key()));
    }
    if (!ids.empty()) placement.cards[TextAt(container, "name")] = std::move(ids);
  }
}

}  // namespace

ContainerReading ReadContainer(const Json& container) {
  const std::int64_t amount = LimitOf(container, kMemory).value_or(0);
  if (amount == 0) return {};
  ContainerReading reading{
      .request = ContainerRequest{.spelling = Spelling::kGpushare,
                                  .memory = {.kind = Amount::Kind::kGpushareUnits, .value = amount},
                                  .together = true,
                                  .devices = {{kMemory, amount}}}};
  if (IsSizeNotCount(amount)) {
    reading.flaw =
        Flaw(fmt::format("asks for {} of {}, which is a plain count with no suffix", amount, kMemory),
             fmt::format(R"(write "{0}: {1}" if the nodes count in GiB, or "{0}: {2}" if in MiB)", kMemory,
                         UnitsToHold(Bytes(amount), MemoryUnit::kGiB),
                         UnitsToHold(Bytes(amount), MemoryUnit::kMiB)));
  }
  return reading;
}

void ReadPlacement(const Json& pod, const Request& request, Placement& placement) {
  const std::vector<std::size_t> own = ContainersIn(request, Spelling::kGpushare);
  if (own.empty()) return;
  if (const auto index = AnnotationOf(pod, kIndex)) {
    for (const std::size_t position : own) {
      placement.cards[request.containers[position].name] = {CardId(*index)};
    }
  }
  if (const auto allocation = AnnotationOf(pod, kAllocation)) ReadAllocation(pod, *allocation, placement);
}

void ReadCards(const Json& capacity, Node& node) {
  const std::int64_t count = QuantityAt(capacity, kCount).value_or(0);
  const std::int64_t total = QuantityAt(capacity, kMemory).value_or(0);
  if (total == 0) return;
  if (count == 0 || count > Node::kMostCards) {
    node.fault =
        Flaw(fmt::format("it has {} but no usable {}", kMemory, kCount), "restart its device plugin");
    return;
  }
  // gpushare's own guess, MiB above 100, takes a 140 GiB card for 140 MiB.
  node.units.gpushare = total / count >= 900 ? MemoryUnit::kMiB : MemoryUnit::kGiB;
  for (int i = 0; i < count; ++i) {
    node.cards.push_back(
        {.id = MinorId(i), .index = i, .minor = i, .size = SizeOf(node.units.gpushare) * (total / count)});
  }
}

std::optional<MemoryUnit> UnitOfCardSize(std::string_view given, Bytes size) {
  const auto count = ParseInteger(given);
  if (!count || *count <= 0) return std::nullopt;
  // The two readings are 1024 times apart, so the line between them is at 32 times the size.
  return GiB(*count) > size * 32 ? MemoryUnit::kMiB : MemoryUnit::kGiB;
}

TextMap Annotations(const Request& request, const Placement& located, const Node& node, Stage stage) {
  const std::vector<std::size_t> own = ContainersIn(request, Spelling::kGpushare);
  if (own.empty()) return {};
  const Card card = CardsOf(located, request.containers[own.front()].name, node).front();
  const Units units = located.units.value_or(node.units);
  const MemoryUnit unit = units.gpushare;
  return {
      {kIndex, std::to_string(card.minor)},
      {kPodAmount, std::to_string(UnitsToHold(PeakLoad(request, own, card.size, units).memory, unit))},
      {kCardSize, std::to_string(WholeUnits(card.size, unit))},
      {kAssigned, stage == Stage::kGranted ? "true" : "false"},
  };
}

TextMap Variables(const ContainerRequest& container, const Card& card, Units units) {
  const MemoryUnit unit = units.gpushare;
  const std::string amount = std::to_string(UnitsToHold(Resolve(container.memory, card.size, units), unit));
  return {
      {kIndex, std::to_string(card.minor)},
      {kPodAmount, amount},  // Not the pod's total: gpushare's plugin gives the container's amount here too.
      {kContainerAmount, amount},
      {kCardSize, std::to_string(WholeUnits(card.size, unit))},
  };
}

std::optional<Withdrawal> ReadWithdrawal(const Json& config_map) {
  constexpr std::string_view kNamePrefix = "unhealthy-gpu-";
  const std::string name = TextAt(config_map, "metadata", "name");
  if (!name.starts_with(kNamePrefix)) return std::nullopt;
  Withdrawal withdrawal{.node = name.substr(kNamePrefix.size())};
  const std::string list = TextAt(config_map, "data", "gpus");  // It may have come from a file.
  for (const std::string& index : SplitWords(ToUtf8(list).value_or(list))) {
    if (ParseInteger(index)) {
      withdrawal.cards.push_back(CardId(index));
    } else {
      withdrawal.unread = index;
    }
  }
  return withdrawal;
}

}  // namespace gpuslice::gpushare
