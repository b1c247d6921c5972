#include "agent/grants/node_pods.h"

#include "api/compat/gpushare.h"
#include "api/pod.h"
#include "base/text.h"
#include "kube/watcher.h"

namespace gpuslice::agent {
namespace {

NodePod ReadNodePod(const Node& node, const Json& object) {
  const Json& metadata = At(object, "metadata");
  const bool stateful = std::ranges::any_of(ItemsOf(At(metadata, "ownerReferences")), [](const Json& owner) {
    return TextAt(owner, "kind").ends_with("StatefulSet");
  });
  NodePod read{.pod = OurPartOf(ReadPod(object), node),
               .version = TextAt(metadata, "resourceVersion"),
               .name_may_be_reused = stateful || TextAt(metadata, "generateName").empty()};
  const std::vector<const Json*> containers = ContainersOf(object);
  const auto read_spec = [&](std::size_t slot) {
    const Json& spec = *containers.at(slot);
    read.containers[TextAt(spec, "name")] = {
        .runtime_class = TextAt(object, "spec", "runtimeClassName"),
        .is_privileged = At(spec, "securityContext", "privileged") == true,
        .limiter = PlaceLimiterIn(spec),
        .preloads = PreloadsOf(object)};
  };
  for (const ContainerRequest& container : read.pod.request.containers) read_spec(container.slot);
  for (const PodClaim& entry : ClaimsOf(read.pod)) {
    for (const PodClaim::User& user : entry.users) read_spec(user.slot);
  }
  read.resize = {.request = ResizeRequestOf(object),
                 .booking = ReadResizeBooking(object),
                 .status = ReadResizeStatus(object)};
  read.pod.booked_resize = 0;  // The agent counts only what it has granted.
  read.came_by = kube::ToRevision(read.version);
  for (const auto& annotation : MembersOf(At(metadata, "annotations"))) {
    if (RecordsPlacement(annotation.key())) read.annotations[annotation.key()] = TextOf(annotation.value());
  }
  return read;
}

}  // namespace

std::function<NodePod(const Json&)> NodePodReader(const Node& node) {
  return std::bind_front(ReadNodePod, std::cref(node));
}

NodePod WithFirstSight(NodePod seen, const Pods& known, std::uint64_t version) {
  const auto first = known.find(seen.pod.uid);
  seen.came_after = first != known.end() ? first->second.came_after : std::min(version, seen.came_by - 1);
  if (first == known.end()) return seen;
  seen.came_by = std::min(seen.came_by, first->second.came_by);
  if (seen.pod.phase == Phase::kWaiting && seen.pod.record != first->second.pod.record) {
    seen.pod.record = first->second.pod.record;
    seen.record_has_changed = true;
  }
  return seen;
}

Pod AsGranted(const Pod& pod, const Grants& grants, const Node& node) {
  const auto grant = grants.find(pod.uid);
  if (grant == grants.end()) return pod;
  Placement placement = BelievedPlacement(pod, node);
  for (const auto& [container, cards] : grant->second.placement.cards) placement.cards[container] = cards;
  if (grant->second.placement.units) placement.units = grant->second.placement.units;
  placement.is_exclusive = placement.is_exclusive || grant->second.placement.is_exclusive;
  return PlacedOn(pod, node.name, std::move(placement));
}

bool HasEnded(const std::string& uid, const Grant& grant, const Pods& pods, Time listed) {
  const auto seen = pods.find(uid);
  return seen != pods.end() ? seen->second.pod.phase == Phase::kFinished : grant.made < listed;
}

void DropEndedGrants(Grants& grants, const Pods& pods, Time listed) {
  std::erase_if(grants, [&](const auto& entry) { return HasEnded(entry.first, entry.second, pods, listed); });
}

std::optional<Units> UnitsShownBy(const TextMap& annotations_or_variables, const std::string& card_id,
                                  const Node& node) {
  const auto card = FindCard(node, card_id);
  if (!card) return std::nullopt;
  return gpushare::UnitOfCardSize(ValueOf(annotations_or_variables, gpushare::kCardSize),
                                  node.cards[*card].size)
      .transform([&](MemoryUnit unit) {
        return Units{.gpushare = unit, .volcano_mebibytes = node.units.volcano_mebibytes};
      });
}

void AdoptIfStarted(Grants& grants, const NodePod& seen, const Node& node, Time now) {
  const Pod& pod = seen.pod;
  if (!AsksForGpu(pod) || pod.phase != Phase::kStarted || grants.contains(pod.uid)) return;
  auto located = Locate(pod, node);
  if (!located) return;
  if (!pod.record) {
    located->units =
        UnitsShownBy(seen.annotations, located->cards.begin()->second.front(), node).value_or(node.units);
  }
  grants[pod.uid] = {.placement = std::move(*located), .made = now};
}

}  // namespace gpuslice::agent
