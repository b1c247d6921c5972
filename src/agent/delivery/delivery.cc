#include "agent/delivery/delivery.h"

#include <fmt/format.h>

#include <array>

#include "api/pod.h"
#include "base/files.h"
#include "base/socket_file.h"
#include "base/text.h"
#include "model/charge.h"

namespace gpuslice::agent {
namespace {

using Strategy = DeliveryOptions::Strategy;

constexpr const char* kMountedCards = "/var/run/nvidia-container-devices";
constexpr const char* kOperatorsDeviceFolder = "/run/nvidia/driver/dev/";

template <class Name>
std::vector<std::string> NamesOf(const std::vector<Card>& cards, Name name) {
  std::vector<std::string> names(cards.size());
  std::ranges::transform(cards, names.begin(), std::identity(), name);
  return names;
}

std::string DeviceNodeOf(const Card& card) { return fmt::format("nvidia{}", card.minor); }

// Beside its parent's node, a MIG device needs one for its GPU instance and one for its compute instance.
std::vector<std::string> CapabilityNodesOf(const Card& card, const DeliveryOptions& options) {
  if (card.mig.kind != Mig::Kind::kDevice) return {};
  const std::string instance = fmt::format("gpu{}/gi{}/", card.minor, card.mig.gpu_instance);
  const std::array wanted = {instance + "access",
                             fmt::format("{}ci{}/access", instance, card.mig.compute_instance)};
  std::vector<std::string> nodes;
  for (const std::string& line : Split(ReadFile(options.mig_minors_file, 4).value_or(""), '\n')) {
    const std::vector<std::string> words = SplitWords(line);
    if (words.size() == 2 && std::ranges::contains(wanted, words[0]))
      nodes.push_back("nvidia-caps/nvidia-cap" + words[1]);
  }
  return nodes;
}

// The agent sees the host's `folder` under `root`.
void AddDeviceNodes(const std::vector<Card>& cards, const std::string& root, const std::string& folder,
                    const DeliveryOptions& options, Delivery& delivery) {
  std::vector<std::string> nodes = NamesOf(cards, DeviceNodeOf);
  nodes.emplace_back("nvidiactl");
  std::vector<std::string> optional = {"nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"};
  for (const Card& card : cards) optional.append_range(CapabilityNodesOf(card, options));
  const std::string seen_folder = root + folder;
  for (const std::string& node : optional) {
    if (IdentifyFile(seen_folder + node)) nodes.push_back(node);
  }
  for (const std::string& node : nodes) delivery.devices["/dev/" + node] = folder + node;
}

bool HasDeviceNodes(const std::vector<Card>& cards, const std::string& folder) {
  return IdentifyFile(folder + "nvidiactl") && std::ranges::all_of(cards, [&](const Card& card) {
           return IdentifyFile(folder + DeviceNodeOf(card)).has_value();
         });
}

// The legacy hook opens the container's cgroup to the cards without telling the container engine, which
// closes it again at its next update unless it has been given the nodes too. A path that the host lacks would
// keep the container from starting, so only nodes that the agent can see are given.
void AddDeviceNodesForHook(const std::vector<Card>& cards, const DeliveryOptions& options,
                           Delivery& delivery) {
  // A driver that runs in a container makes its nodes under its own root.
  if (const std::string folder = options.driver_root + "/dev/";
      !options.driver_root.empty() && HasDeviceNodes(cards, folder)) {
    AddDeviceNodes(cards, "", folder, options, delivery);
    return;
  }
  const std::string& root = options.runtime.host_root;
  for (const char* folder : {kOperatorsDeviceFolder, "/dev/"}) {
    if (root.empty() || !HasDeviceNodes(cards, root + folder)) continue;
    AddDeviceNodes(cards, root, folder, options, delivery);
    return;
  }
}

std::string DeviceFolderOf(const DeliveryOptions& options) {
  const std::string own = options.driver_root + "/dev/";
  return IdentifyFile(own + "nvidiactl") ? own : "/dev/";
}

}  // namespace

Flaw WhyNoCardCanBeDelivered(const DeliveryOptions& options) {
  // Under the other strategies NVIDIA's own programs make the node.
  if (options.strategy != Strategy::kDeviceNodes) return {};
  const std::string node = DeviceFolderOf(options) + "nvidia-uvm";
  if (IdentifyFile(node)) return {};
  return Flaw("there is no " + node + ", which CUDA needs",
              "wait for the driver's installer, or run nvidia-modprobe -u -c 0 on the node");
}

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
  return InvalidError(fmt::format(
      R"(--device-list-strategy is envvar, volume-mounts, cdi-cri, cdi-annotations or device-nodes, not "{}")",
      name));
}

Delivery Deliver(const ContainerRequest& container, const Placement& located, const Node& node,
                 const ContainerSpec& spec, const DeliveryOptions& options) {
  const std::vector<Card> cards = CardsOf(located, container.name, node);
  const std::string uuids = Join(NamesOf(cards, &Card::id), ",");
  const auto cdi_names = [&](const std::string& kind) {
    return NamesOf(cards, [&](const Card& card) { return kind + "=" + card.id; });
  };
  Delivery delivery{.variables = ContainerVariables(container, located, node)};
  delivery.variables[kCardsVariable] = uuids;
  // CUDA images set the variable to "all", so it is set under every strategy.
  std::string& visible = delivery.variables[kVisibleDevices] = "void";
  switch (options.strategy) {
    case Strategy::kVariable:
      if (NeedsCdiNames(spec.runtime_class, options.runtime)) {
        visible = Join(cdi_names(kRuntimeCdiKind), ",");
        break;
      }
      visible = container.spelling == Spelling::kVolcano && std::ranges::none_of(cards, IsMig)
                    ? Join(NamesOf(cards, [](const Card& card) { return std::to_string(card.index); }), ",")
                    : uuids;
      AddDeviceNodesForHook(cards, options, delivery);
      break;
    case Strategy::kVolumeMounts: {
      visible = kMountedCards;
      const bool is_cdi = NeedsCdiNames(spec.runtime_class, options.runtime);
      const std::string folder = is_cdi ? fmt::format("{}/cdi/{}/", visible, kRuntimeCdiKind) : visible + "/";
      for (const Card& card : cards) delivery.mounts[folder + card.id] = "/dev/null";
      if (!is_cdi) AddDeviceNodesForHook(cards, options, delivery);
      break;
    }
    case Strategy::kCdiDevices:
      delivery.cdi_devices = cdi_names(options.cdi_kind);
      break;
    case Strategy::kCdiAnnotations:
      delivery.annotations["cdi.k8s.io/gpuslice_cards"] = Join(cdi_names(options.cdi_kind), ",");
      break;
    case Strategy::kDeviceNodes: {
      AddDeviceNodes(cards, "", DeviceFolderOf(options), options, delivery);
      delivery.mounts["/usr/local/nvidia"] =
          options.driver_root;  // NVIDIA's images look in its lib64 and bin.
      break;
    }
  }
  // The spec's own value wins over ours, and a privileged container has every card, so CUDA is confined
  // instead. Only then: some frameworks reject UUIDs here.
  if (container.overrides_visible_devices || spec.is_privileged)
    delivery.variables["CUDA_VISIBLE_DEVICES"] = uuids;
  return delivery;
}

}  // namespace gpuslice::agent
