#include "placement/score/demand.h"

#include "model/container_group.h"
#include "placement/score/downsample.h"

namespace gpuslice {
namespace {

// A selector of single cards says nothing of later pods, and a very long one is not worth its memory.
std::vector<Selector> ModelSelectorsOf(const Request& request) {
  constexpr std::size_t kMostValues = 32;
  std::vector<Selector> models;
  std::size_t values = 0;
  for (const Selector& selector : request.selectors) {
    if (NamesCards(selector)) continue;
    values += selector.values.size();
    if (values > kMostValues) return {};
    models.push_back({.match = selector.match, .avoids = selector.avoids, .values = selector.values});
  }
  return models;
}

Shape ShapeOf(const Request& request, const ContainerGroup& group) {
  Shape shape{.cards = group.cards, .memory = request.containers[group.containers.front()].memory};
  shape.memory.value = 0;
  for (const std::size_t position : group.containers) {
    const ContainerRequest& container = request.containers[position];
    const bool adds = container.role != Role::kInit;
    const auto join = [adds](std::int64_t a, std::int64_t b) {
      return adds ? (Bytes(a) + Bytes(b)).count() : std::max(a, b);
    };
    shape.memory.value = join(shape.memory.value, container.memory.value);
    shape.compute = join(shape.compute, container.compute);
  }
  if (group.sharing == Sharing::kNone) shape.compute = 100;
  if (request.is_exclusive) shape.memory = {};
  return shape;
}

}  // namespace

void Demand::Observe(const Request& request) {
  if (!request.flaw.empty() || IsIsolated(request)) return;
  std::vector<ContainerGroup> groups = GroupsOf(request);
  std::erase_if(groups, [&](const ContainerGroup& it) {
    return request.containers[it.containers.front()].is_counted_elsewhere;
  });
  const auto only_starts = [&](const ContainerGroup& group) {
    return request.containers[group.containers.back()].role == Role::kInit;
  };
  if (!std::ranges::all_of(groups, only_starts)) std::erase_if(groups, only_starts);
  for (const ContainerGroup& group : groups) {
    Shape shape = ShapeOf(request, group);
    shape.models = ModelSelectorsOf(request);
    shape.host = {.millicores = request.host.millicores / std::ssize(groups),
                  .memory = Bytes(request.host.memory.count() / std::ssize(groups))};
    recent_.push_back(counts_.try_emplace(std::move(shape)).first);
    ++recent_.back()->second;
    if (recent_.size() <= kRemembered) continue;
    if (--recent_.front()->second == 0) counts_.erase(recent_.front());
    recent_.pop_front();
  }
}

std::vector<CountedShape> Demand::Shapes() const {
  constexpr std::size_t kMostCards = 64;  // Or one pod that asks for a million would be all the demand.
  std::vector<CountedShape> shapes;
  for (const auto& [shape, count] : counts_) {
    if (shape.cards > kMostCards) continue;
    shapes.push_back({.shape = shape, .weight = static_cast<double>(count * shape.cards)});
  }
  return Downsample(std::move(shapes), kMostShapes);
}

}  // namespace gpuslice
