#include "agent/deviceplugin/recovery.h"

#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "api/native.h"
#include "api/pod.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

// The runtime reads a number as NVML's index, whatever the plugin that wrote it meant.
std::string CardNamedBy(const std::string& visible_device, const Node& node) {
  const auto card = std::ranges::find(node.cards, ParseInteger(visible_device).value_or(-1), &Card::index);
  return card != node.cards.end() ? card->id : visible_device;
}

// The flag that would put the node back in the unit of a container that counts in a finer one, or "".
std::string FlagToKeep(Amount::Kind kind, Units its, Units nodes) {
  const Amount one{.kind = kind, .value = 1};
  if (Resolve(one, Bytes(), its) >= Resolve(one, Bytes(), nodes)) return "";
  return kind == Amount::Kind::kGpushareUnits ? "--memory-unit " + ToString(its.gpushare)
                                              : fmt::format("--gpu-memory-factor {}", its.volcano_mebibytes);
}

Result<> CheckUnits(const Checkpoint& checkpoint, const std::optional<Pods>& pods, const Node& node) {
  Grants grants;
  for (const char* resource : {gpushare::kMemory, native::kGpus}) {
    RecoverGrants(grants, checkpoint.replies, resource, node, {});
  }
  std::map<std::string, std::set<std::string>> pods_by_flag;
  if (pods) {
    for (const auto& [uid, seen] : *pods) {
      if (!HoldsBooking(seen.pod)) continue;
      AdoptIfStarted(grants, seen, node, {});
      const Units units =
          BelievedPlacement(AsGranted(seen.pod, grants, node), node).units.value_or(node.units);
      for (const ContainerRequest& container : seen.pod.request.containers) {
        pods_by_flag[FlagToKeep(container.memory.kind, units, node.units)].insert(FullName(seen.pod));
      }
    }
  } else {
    for (const auto& [uid, grant] : grants) {
      const Units units = grant.placement.units.value_or(node.units);
      pods_by_flag[FlagToKeep(Amount::Kind::kGpushareUnits, units, node.units)].insert("the pod with UID " +
                                                                                       uid);
    }
  }
  pods_by_flag.erase("");
  if (pods_by_flag.empty()) return {};
  const auto& [flag, names] = *pods_by_flag.begin();
  return FailedError(
      "cannot change to a larger unit while pods that count in the smaller one run, because the kubelet "
      "compares bare counts",
      fmt::format("keep {}, or first end {}", flag, Shorten(Join({names.begin(), names.end()}, ", "), 300)));
}

}  // namespace

Result<Recovery> Recover(const Checkpoint& checkpoint, const std::optional<Pods>& pods, const Node& node) {
  Recovery recovery{.registered = checkpoint.registered};
  for (const StoredReply& reply : checkpoint.replies) {
    if (pods && (!pods->contains(reply.pod_uid) || pods->at(reply.pod_uid).pod.phase == Phase::kFinished))
      continue;
    recovery.held[reply.resource].insert(reply.device_ids.begin(), reply.device_ids.end());
    const auto is_that_init_container = [&](const ContainerRequest& container) {
      return container.name == reply.container && container.role == Role::kInit;
    };
    if (pods && std::ranges::any_of(pods->at(reply.pod_uid).pod.request.containers, is_that_init_container))
      recovery.held_for_init[reply.resource].insert_range(reply.device_ids);
  }
  return CheckUnits(checkpoint, pods, node).transform([&] { return std::move(recovery); });
}

void RecoverGrants(Grants& grants, const std::vector<StoredReply>& replies, const std::string& resource,
                   const Node& node, Time now) {
  for (auto& [uid, grant] : grants) {
    std::erase_if(grant.served, [&](const auto& served) { return served.second == resource; });
  }
  for (const StoredReply& reply : replies) {
    std::vector<std::string> cards =
        Split(FirstOf({ValueOf(reply.variables, kInstancesVariable), ValueOf(reply.variables, kCardsVariable),
                       ValueOf(reply.variables, kVisibleDevices)}),
              ',');
    if (reply.resource != resource || cards.empty()) continue;
    for (std::string& card : cards) card = CardNamedBy(card, node);
    Grant& grant = grants.try_emplace(reply.pod_uid, Grant{.made = now}).first->second;
    grant.served.emplace(reply.container, resource);
    if (const auto units = UnitsShownBy(reply.variables, cards.front(), node)) grant.placement.units = units;
    grant.placement.cards[reply.container] = std::move(cards);
  }
}

}  // namespace gpuslice::agent
