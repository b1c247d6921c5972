#include "agent/delivery.h"

#include <array>
#include <format>

#include "agent/socket_file.h"
#include "base/text.h"
#include "dialect/pod.h"
#include "model/charge.h"

namespace gpuslice::agent {
namespace {

using Strategy = DeliveryOptions::Strategy;

constexpr const char* kMountedCards = "/var/run/nvidia-container-devices";

template <class Name>
std::vector<std::string> NamesOf(const std::vector<Card>& cards, Name name) {
  std::vector<std::string> names(cards.size());
  std::ranges::transform(cards, names.begin(), std::identity(), name);
  return names;
}

void AddDeviceNodes(const std::vector<Card>& cards, const std::string& driver_root, Delivery& delivery) {
  // A driver that runs in a container makes its nodes under its own root.
  const std::string folder = IdentifyFile(driver_root + "/dev/nvidiactl") ? driver_root + "/dev/" : "/dev/";
  std::vector<std::string> nodes =
      NamesOf(cards, [](const Card& card) { return std::format("nvidia{}", card.minor); });
  nodes.emplace_back("nvidiactl");
  for (const char* optional : {"nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"}) {
    if (IdentifyFile(folder + optional)) nodes.emplace_back(optional);
  }
  for (const std::string& node : nodes) delivery.devices["/dev/" + node] = folder + node;
  delivery.mounts["/usr/local/nvidia"] = driver_root;  // NVIDIA's images look in its lib64 and bin.
}

}  // namespace

Result<Strategy> ParseStrategy(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, Strategy>>({
      {"envvar", Strategy::kVariable},
      {"volume-mounts", Strategy::kVolumeMounts},
      {"cdi-cri", Strategy::kCdiDevices},
      {"cdi-annotations", Strategy::kCdiAnnotations},
      {"device-nodes", Strategy::kDeviceNodes},
  });
  for (const auto& [known, strategy] : kNames) {
    if (EqualsIgnoreCase(known, Trim(name))) return strategy;
  }
  return std::unexpected(std::format(
      R"(--device-list-strategy is envvar, volume-mounts, cdi-cri, cdi-annotations or device-nodes, not "{}")",
      name));
}

Delivery Deliver(const ContainerRequest& container, const Placement& located, const Node& node,
                 const DeliveryOptions& options) {
  const std::vector<Card> cards = CardsOf(located, container.name, node);
  const std::string uuids = Join(NamesOf(cards, &Card::id), ",");
  const auto cdi_name = [&](const Card& card) { return options.cdi_kind + "=" + card.id; };
  Delivery delivery{.variables = ContainerVariables(container, located, node)};
  // CUDA images set the variable to "all", so it is set under every strategy.
  std::string& visible = delivery.variables[kVisibleDevices] = "void";
  switch (options.strategy) {
    case Strategy::kVariable:
      visible = container.spelling == Spelling::kVolcano
                    ? Join(NamesOf(cards, [](const Card& card) { return std::to_string(card.index); }), ",")
                    : uuids;
      break;
    case Strategy::kVolumeMounts:
      visible = kMountedCards;
      for (const Card& card : cards) delivery.mounts[visible + "/" + card.id] = "/dev/null";
      break;
    case Strategy::kCdiDevices:
      delivery.cdi_devices = NamesOf(cards, cdi_name);
      break;
    case Strategy::kCdiAnnotations:
      delivery.annotations["cdi.k8s.io/gpuslice_cards"] = Join(NamesOf(cards, cdi_name), ",");
      break;
    case Strategy::kDeviceNodes:
      AddDeviceNodes(cards, options.driver_root, delivery);
      break;
  }
  if (visible != uuids) delivery.variables[kCardsVariable] = uuids;
  // The spec's own value wins over ours, so CUDA is confined instead. Only then: some frameworks reject UUIDs
  // here.
  if (container.overrides_visible_devices) delivery.variables["CUDA_VISIBLE_DEVICES"] = uuids;
  return delivery;
}

}  // namespace gpuslice::agent
