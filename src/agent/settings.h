#pragma once

#include <expected>

#include "agent/delivery/delivery.h"
#include "agent/devices/node_config.h"
#include "agent/limits/container_limits.h"
#include "api/resources.h"
#include "base/clock.h"

namespace gpuslice::agent {

struct Settings {
  std::string node_name;
  std::string pod;
  std::string kubeconfig;
  Spellings spellings;
  Units units;
  int sharers_per_card = kDefaultSharers;
  NodeConfig choices;
  int recovery_seconds = 60;
  std::set<std::uint64_t> ignored_xids;
  bool subtracts_foreign = false;
  DiscoveryOptions discovery;
  DeliveryOptions delivery;
  LimitOptions limits;
  std::string device_plugin_folder = "/var/lib/kubelet/device-plugins";
  std::string pod_resources_socket = "/var/lib/kubelet/pod-resources/kubelet.sock";
  int allocate_seconds = 55;
  bool serves_claims = false;
  std::string plugin_registry_folder = "/var/lib/kubelet/plugins_registry";
  std::string cdi_folder = "/var/run/cdi";
  std::string health_address = "127.0.0.1";
  int health_port = 32765;
  bool list_cards = false;
  bool list_usage = false;
  std::vector<std::string> gate_trial;
  std::string canary_report;  // The file to write it to.

  // How often the agent checks a card that is out of service, and the instances on an on-demand card.
  [[nodiscard]] Duration PauseBetweenLooks() const {
    return std::chrono::seconds(std::min(recovery_seconds, 10));
  }
};

// Reads the command line and starts the log. With --simulate it sets the stand-in driver's variables, so call
// it before any thread starts. The error is the exit status, once the help or the mistake has been printed.
std::expected<Settings, int> ReadSettings(int argc, const char* const* argv);

}  // namespace gpuslice::agent
