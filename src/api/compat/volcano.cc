#include "api/compat/volcano.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/charge.h"

namespace gpuslice::volcano {

ContainerReading ReadContainer(const Json& container) {
  const std::int64_t memory = LimitOf(container, kMemory).value_or(0);
  const std::int64_t number = LimitOf(container, kNumber).value_or(0);
  if (memory == 0 && number == 0) return {};
  ContainerRequest request{.spelling = Spelling::kVolcano};
  if (number > 0) request.devices[kNumber] = number;
  if (memory > 0) request.devices[kMemory] = memory;
  Flaw flaw = FlawOfMebibytes(kMemory, memory);
  if (memory > 0 && number <= 1) {
    request.memory = {.kind = Amount::Kind::kVolcanoUnits, .value = memory};
    request.together = true;
  } else {
    request.cards = static_cast<std::size_t>(number);
    if (memory > 0) {
      flaw = Flaw(fmt::format("asks for {} on one card and for whole cards by {}", kMemory, kNumber),
                  "keep one");
    }
  }
  return {.request = std::move(request), .flaw = std::move(flaw)};
}

void ReadPlacement(const Json& pod, const Request& request, Placement& placement) {
  const std::vector<std::string> indexes = Split(AnnotationOf(pod, kIndex).value_or(""), ',');
  if (indexes.empty()) return;
  std::size_t next = 0;
  std::optional<std::size_t> shared;
  for (const std::size_t position : ContainersIn(request, Spelling::kVolcano)) {
    const ContainerRequest& container = request.containers[position];
    if (container.together && !shared) shared = next++;
    const std::size_t first = container.together ? shared.value_or(0) : next;
    std::vector<std::string>& cards = placement.cards[container.name];
    for (std::size_t i = first; i < indexes.size() && cards.size() < container.cards; ++i) {
      cards.push_back(IndexId(ParseInteger(indexes[i]).value_or(-1)));
    }
    if (!container.together && container.role != Role::kInit) next += cards.size();
  }
}

TextMap Booking(const Request& request, const Placement& located, const Node& node) {
  std::vector<std::string> indexes;
  for (const std::size_t position : ContainersIn(request, Spelling::kVolcano)) {
    for (const Card& card : CardsOf(located, request.containers[position].name, node)) {
      if (const std::string index = std::to_string(card.index); !std::ranges::contains(indexes, index)) {
        indexes.push_back(index);
      }
    }
  }
  return {{kIndex, Join(indexes, ",")}};
}

TextMap Progress(Stage stage) { return {{kAssigned, stage == Stage::kGranted ? "true" : "false"}}; }

TextMap Failure(const TextMap& annotations) {
  // Volcano's plugin sets the flag whether it served the pod or not.
  return annotations.contains(kIndex) && ValueOf(annotations, kAssigned) != "true" ? Progress(Stage::kGranted)
                                                                                   : TextMap();
}

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units) {
  const Bytes size = cards.front().size;
  return {{"VOLCANO_GPU_ALLOCATED",
           std::to_string(WholeUnits(Resolve(container.memory, size, units), MemoryUnit::kMiB))},
          {"VOLCANO_GPU_MEMORY_TOTAL", std::to_string(WholeUnits(size, MemoryUnit::kMiB))}};
}

std::string UnhealthyIndexes(const Node& node) {
  std::vector<std::string> indexes;
  for (std::int64_t index = 0; index < std::ssize(node.cards); ++index) {
    const auto card = FindCard(node, IndexId(index));
    if (!card || !TakesPods(node.cards[*card])) indexes.push_back(std::to_string(index));
  }
  return Join(indexes, ",");
}

}  // namespace gpuslice::volcano
