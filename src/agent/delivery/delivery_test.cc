#include "agent/delivery/delivery.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <ranges>

namespace gpuslice::agent {
namespace {

TEST(Delivery, AMigDeviceGetsItsParentsNodeAndItsOwnTwoCapabilities) {
  const std::string root = testing::TempDir() + "gpuslice-mig-" + std::to_string(getpid());
  std::filesystem::create_directories(root + "/dev/nvidia-caps");
  std::ofstream(root + "/minors") << "config 1\ngpu3/gi1/access 417\ngpu3/gi1/ci0/access 418\n"
                                     "gpu3/gi13/access 525\ngpu3/gi13/ci0/access 526\n";
  for (const char* name : {"nvidiactl", "nvidia3", "nvidia-caps/nvidia-cap417", "nvidia-caps/nvidia-cap418",
                           "nvidia-caps/nvidia-cap525"})
    std::ofstream(root + "/dev/" + name) << "";
  const Node node{.cards = {{.id = "MIG-a",
                             .minor = 3,
                             .size = GiB(10),
                             .mig = {.kind = Mig::Kind::kDevice, .gpu_instance = 1}}}};
  const Delivery delivery = Deliver({.name = "main"}, {.cards = {{"main", {"MIG-a"}}}}, node, {},
                                    {.strategy = DeliveryOptions::Strategy::kDeviceNodes,
                                     .driver_root = root,
                                     .mig_minors_file = root + "/minors"});
  std::filesystem::remove_all(root);
  EXPECT_THAT(
      std::vector(std::from_range, std::views::keys(delivery.devices)),
      testing::UnorderedElementsAre("/dev/nvidia3", "/dev/nvidiactl", "/dev/nvidia-caps/nvidia-cap417",
                                    "/dev/nvidia-caps/nvidia-cap418"));
}

}  // namespace
}  // namespace gpuslice::agent
