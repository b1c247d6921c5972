#include "agent/deviceplugin/offers.h"

#include <gmock/gmock.h>
#include <proto/device_plugin.pb.h>

#include "api/compat/gpushare.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "model/builders.h"

namespace gpuslice::agent {
namespace {

Node LargeNode(const std::vector<int>& gibibytes, MemoryUnit unit) {
  Node node = builders::NodeOf("n", gibibytes);
  for (Card& card : node.cards) card.id = "GPU-00000000-0000-0000-0000-00000000000" + card.id;
  node.units.gpushare = unit;
  return node;
}

// As protobuf itself reads them.
std::vector<std::string> IdsIn(const Offer& offer) {
  v1beta1::ListAndWatchResponse list;
  EXPECT_TRUE(list.ParseFromString(offer.ids.message()));
  EXPECT_EQ(list.devices(0).health(), "Healthy");
  std::vector<std::string> ids;
  for (const v1beta1::Device& device : list.devices()) ids.push_back(device.id());
  return ids;
}

TEST(Offers, UseGpusharesIdsWhereTheyFitAndShortOnesWhereNot) {
  const Offers coarse = OffersFor(LargeNode({80, 80, 80}, MemoryUnit::kGiB), kDefaultSharers, {}, false);
  EXPECT_EQ(coarse.listed.at(0).ids.size(), 3 * 256);
  EXPECT_EQ(IdsIn(coarse.listed.at(1)).at(81), "GPU-00000000-0000-0000-0000-000000000001-_-1");

  const std::string from_before(200, 'x');
  const Recovery held{.held = {{gpushare::kMemory, {from_before, "7"}}}};
  const Offers fine = OffersFor(LargeNode({80, 80, 80}, MemoryUnit::kMiB), kDefaultSharers, held, false);
  const std::set ids(std::from_range, IdsIn(fine.listed.at(1)));
  EXPECT_EQ(fine.listed.at(1).ids.size(), 3 * 80 * 1024);
  EXPECT_EQ(ids.size(), 3 * 80 * 1024);
  EXPECT_TRUE(ids.contains(from_before));
  EXPECT_TRUE(fine.oversized.empty());
}

TEST(Offers, WhatIsTooLargeToListGoesInTheStatusOnceTheKubeletAllows) {
  const Node node = LargeNode({140, 140}, MemoryUnit::kMiB);
  const auto publish = [&](const Recovery& recovery) {
    const Offers offers = OffersFor(node, kDefaultSharers, recovery, false);
    const Publication shown = PublicationOf(node, kDefaultSharers, offers.oversized);
    return std::tuple(offers.listed.size(), shown.node.status_only.size(),
                      CountOf(shown.unlisted, gpushare::kMemory));
  };
  EXPECT_THAT(publish({}), testing::FieldsAre(1, 1, 280 * 1024));
  EXPECT_THAT(publish({.registered = {gpushare::kMemory}}), testing::FieldsAre(1, 1, 0));
  EXPECT_THAT(publish({.held = {{gpushare::kMemory, {"a"}}}}), testing::FieldsAre(2, 0, 0));
}

TEST(Offers, WhereIdsGoInPodsOnlyAmountsThatKeepThemSmallAreDevices) {
  struct Case {
    const char* story;
    std::vector<int> gibibytes;
    Units units;
    std::set<std::string> in_status;
  };
  const std::vector<Case> cases = {
      {.story = "coarse units stay devices, even on large cards",
       .gibibytes = {288},
       .units = {.volcano_mebibytes = 1024}},
      {.story = "MiB do not",
       .gibibytes = {16},
       .units = {.gpushare = MemoryUnit::kMiB},
       .in_status = {gpushare::kMemory, volcano::kMemory, volcano_vgpu::kMemory}},
      {.story = "nor do tens of MiB",
       .gibibytes = {16},
       .units = {.volcano_mebibytes = 10},
       .in_status = {volcano::kMemory, volcano_vgpu::kMemory}},
      {.story = "only a vGPU pod can take all of eight cards",
       .gibibytes = std::vector(8, 80),
       .units = {.volcano_mebibytes = 1024},
       .in_status = {volcano_vgpu::kMemory, volcano_vgpu::kCores}},
  };
  for (const auto& each : cases) {
    SCOPED_TRACE(each.story);
    Node node = LargeNode(each.gibibytes, each.units.gpushare);
    node.units = each.units;
    node.spellings = ParseSpellings("aliyun,volcano,volcano-vgpu,hami").value();
    const Offers offers = OffersFor(node, kDefaultSharers, {}, true);
    EXPECT_EQ(PublicationOf(node, kDefaultSharers, offers.oversized).node.status_only, each.in_status);
  }
  EXPECT_EQ(
      IdsIn(OffersFor(LargeNode({288}, MemoryUnit::kGiB), kDefaultSharers, {}, true).listed.at(1)).at(1),
      "1");
}

TEST(Offers, APausedResourceListsOnlyWhatTheKubeletNeedsToAdmitItsPodsAgain) {
  const auto offer_with = [](int in_init, int in_all) {
    Recovery recovery;
    for (int id = 0; id < in_all; ++id) {
      recovery.held[gpushare::kMemory].insert(std::to_string(id));
      if (id < in_init) recovery.held_for_init[gpushare::kMemory].insert(std::to_string(id));
    }
    return OffersFor(LargeNode({80}, MemoryUnit::kMiB), kDefaultSharers, recovery, true).listed.at(1);
  };
  EXPECT_THAT(offer_with(0, 10).refusal, testing::HasSubstr("no new pods"));
  EXPECT_EQ(offer_with(0, 10).ids.size(), 0);
  EXPECT_THAT(IdsIn(offer_with(2, 10)), testing::ElementsAre("0", "1"));
  EXPECT_EQ(offer_with(50'000, 50'000).ids.size(), 0) << "the kubelet would stall for minutes";
}

TEST(Recover, RefusesALargerUnitByTheCheckpointWhenTheApiServerIsDown) {
  const Checkpoint checkpoint{
      .replies = {{.pod_uid = "u",
                   .container = "main",
                   .resource = gpushare::kMemory,
                   .variables = {{"NVIDIA_VISIBLE_DEVICES", "0"}, {gpushare::kCardSize, "16384"}},
                   .device_ids = {"a"}}}};
  const Node node = builders::NodeOf("n", {16});
  EXPECT_THAT(ErrorText(Recover(checkpoint, std::nullopt, node)),
              testing::HasSubstr("keep --memory-unit MiB"));
  EXPECT_TRUE(Recover(checkpoint, Pods(), node).value().held.empty()) << "that pod is gone";
}

TEST(Recover, RefusesALargerVolcanoFactor) {
  Node node = builders::NodeOf("n", {16});
  node.units.volcano_mebibytes = 10;
  Pods pods;
  Pod& pod = pods["p"].pod = PlacedOn(builders::PodOf("p", 1), "n", builders::OnCard(0));
  EXPECT_TRUE(Recover({}, pods, node)) << "it counts in bytes";
  pod.request.containers[0].memory.kind = Amount::Kind::kVolcanoUnits;
  EXPECT_THAT(ErrorText(Recover({}, pods, node)),
              testing::HasSubstr("keep --gpu-memory-factor 1, or first end ns/p"));
}

}  // namespace
}  // namespace gpuslice::agent
