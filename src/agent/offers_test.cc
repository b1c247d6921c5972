#include "agent/offers.h"

#include <gmock/gmock.h>
#include <proto/device_plugin.pb.h>

#include "dialect/gpushare.h"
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
  const Offers coarse = OffersFor(LargeNode({80, 80, 80}, MemoryUnit::kGiB), kDefaultSharers, {});
  EXPECT_EQ(coarse.listed.at(0).ids.size(), 3 * 256);
  EXPECT_EQ(IdsIn(coarse.listed.at(1)).at(81), "GPU-00000000-0000-0000-0000-000000000001-_-1");

  const std::string from_before(200, 'x');
  const Inheritance held{.held = {{gpushare::kMemory, {from_before, "7"}}}};
  const Offers fine = OffersFor(LargeNode({80, 80, 80}, MemoryUnit::kMiB), kDefaultSharers, held);
  const std::set ids(std::from_range, IdsIn(fine.listed.at(1)));
  EXPECT_EQ(fine.listed.at(1).ids.size(), 3 * 80 * 1024);
  EXPECT_EQ(ids.size(), 3 * 80 * 1024);
  EXPECT_TRUE(ids.contains(from_before));
  EXPECT_TRUE(fine.oversized.empty());
}

TEST(Offers, WhatIsTooLargeToListGoesInTheStatusOnceTheKubeletAllows) {
  const Node node = LargeNode({140, 140}, MemoryUnit::kMiB);
  const auto publish = [&](const Inheritance& inheritance) {
    const Offers offers = OffersFor(node, kDefaultSharers, inheritance);
    const Publication shown = PublicationOf(node, kDefaultSharers, offers.oversized);
    return std::tuple(offers.listed.size(), shown.node.status_only.size(),
                      CountOf(shown.unlisted, gpushare::kMemory));
  };
  EXPECT_THAT(publish({}), testing::FieldsAre(1, 1, 280 * 1024));
  EXPECT_THAT(publish({.registered = {gpushare::kMemory}}), testing::FieldsAre(1, 1, 0));
  EXPECT_THAT(publish({.held = {{gpushare::kMemory, {"a"}}}}), testing::FieldsAre(2, 0, 0));
}

TEST(Inherit, RefusesALargerUnitByTheCheckpointWhenTheApiServerIsDown) {
  const Checkpoint checkpoint{
      .replies = {{.pod_uid = "u",
                   .container = "main",
                   .resource = gpushare::kMemory,
                   .variables = {{"NVIDIA_VISIBLE_DEVICES", "0"}, {gpushare::kCardSize, "16384"}},
                   .device_ids = {"a"}}}};
  const Node node = builders::NodeOf("n", {16});
  EXPECT_THAT(Inherit(checkpoint, std::nullopt, node).error_or(""),
              testing::HasSubstr("keep --memory-unit MiB"));
  EXPECT_TRUE(Inherit(checkpoint, Pods(), node).value().held.empty()) << "that pod is gone";
}

TEST(Inherit, RefusesALargerVolcanoFactor) {
  Node node = builders::NodeOf("n", {16});
  node.units.volcano_mebibytes = 10;
  Pods pods;
  Pod& pod = pods["p"].pod = PlacedOn(builders::PodOf("p", 1), "n", builders::OnCard(0));
  EXPECT_TRUE(Inherit({}, pods, node)) << "it counts in bytes";
  pod.request.containers[0].memory.kind = Amount::Kind::kVolcanoUnits;
  EXPECT_THAT(Inherit({}, pods, node).error_or(""),
              testing::HasSubstr("keep --gpu-memory-factor 1, or first end ns/p"));
}

}  // namespace
}  // namespace gpuslice::agent
