#include "simulation/containers.h"

#include <fmt/format.h>

namespace gpuslice::simulation {

void Containers::Add(const std::string& uid, const Shape& shape, const Cards& cards) {
  for (std::size_t position = 0; position < shape.gibibytes.size(); ++position) {
    const Share requested{.memory = GiB(shape.gibibytes[position])};
    const Container fresh{.share = {.requested = requested, .granted = requested, .limit = requested.memory},
                          .used = requested.memory};
    const std::string name = ContainerName(position);
    containers_.try_emplace({.pod_uid = uid, .name = name}, fresh)
        .first->second.share.cards.assign_range(cards.at(name));
  }
}

void Containers::Want(const std::string& uid, const Shape& shape, int gibibytes) {
  const auto found = containers_.find({.pod_uid = uid, .name = ContainerName(shape.gibibytes.size() - 1)});
  if (found != containers_.end()) found->second.wanted = GiB(gibibytes);
}

Shape Containers::WithSizes(const std::string& uid, Shape shape, Bytes (*size_of)(const Container&)) const {
  for (std::size_t position = 0; position < shape.gibibytes.size(); ++position) {
    const auto found = containers_.find({.pod_uid = uid, .name = ContainerName(position)});
    if (found != containers_.end())
      shape.gibibytes[position] = static_cast<int>(size_of(found->second).count() / GiB(1).count());
  }
  return shape;
}

Shape Containers::Held(const std::string& uid, Shape shape) const {
  return WithSizes(uid, std::move(shape), [](const Container& it) { return it.used; });
}

Shape Containers::Granted(const std::string& uid, Shape shape) const {
  return WithSizes(uid, std::move(shape), [](const Container& it) { return it.share.granted.memory; });
}

std::map<std::string, agent::StoredShares> Containers::ReadResized() {
  std::map<std::string, agent::StoredShares> resized;
  for (const auto& [id, it] : containers_) {
    if (it.share.granted != it.share.requested || it.share.limit != it.share.requested.memory)
      resized[id.pod_uid][id.name] = it.share;
  }
  return resized;
}

Result<agent::StoredShare> Containers::Read(const std::string& pod_uid, const ContainerRequest& container) {
  const auto found = containers_.find({.pod_uid = pod_uid, .name = container.name});
  if (found == containers_.end()) return InvalidError("it has no files");
  return found->second.share;
}

Result<> Containers::Write(const agent::ContainerId& container, const agent::StoredShare& share) {
  World().Note(fmt::format("{} is granted {} and held to {}", container.pod_uid,
                           gpuslice::ToString(share.granted.memory), gpuslice::ToString(share.limit)));
  Container& it = containers_.at(container);
  it.share = share;
  it.used = std::max(it.used, share.limit);
  if (it.wanted <= share.limit) it.wanted = {};
  ++changes_;
  if (it.used == share.limit) return {};
  life_.After(World().Between(1ms, 5s), [this, &it] {
    it.used = it.share.limit;
    ++changes_;
  });
  return {};
}

Flaw Containers::WhyStillHeld(const agent::ContainerId& container, const agent::StoredShare& share) {
  return containers_.at(container).used > share.limit ? Flaw("still uses more", "wait") : Flaw();
}

Bytes Containers::OfferGrowth(const agent::ContainerId& container, const agent::StoredShare& share,
                              Bytes /*ceiling*/) {
  const Bytes wanted = containers_.at(container).wanted;
  return wanted > share.limit ? wanted : Bytes();
}

void Containers::RefuseGrowth(const agent::ContainerId& container, Bytes /*wanted*/) {
  containers_.at(container).wanted = {};
}

}  // namespace gpuslice::simulation
