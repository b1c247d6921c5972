#include "agent/offers.h"

#include <format>

#include "dialect/gpushare.h"
#include "dialect/native.h"

namespace gpuslice::agent {
namespace {

constexpr std::size_t kKubeletMessageLimit = std::size_t{4} << 20;
constexpr std::size_t kBytesBesideEachId = 13;  // Three tags, three lengths and "Healthy".
constexpr std::size_t kContainersPerCard = 256;

std::string ShortId(std::size_t number) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
  std::string id(1, kDigits[number % kDigits.size()]);
  while ((number /= kDigits.size()) > 0) id += kDigits[number % kDigits.size()];
  return id;
}

// One ID for each unit of each card, or none if they do not fit.
template <class Spell>
std::optional<std::vector<std::string>> UnitIds(const Node& node, Spell spell) {
  std::vector<std::string> ids;
  std::size_t message_size = 0;
  for (const Card& card : node.cards) {
    for (std::int64_t unit = 0; unit < WholeUnits(card.size, node.unit); ++unit) {
      ids.push_back(spell(card, unit, ids.size()));
      message_size += ids.back().size() + kBytesBesideEachId;
      if (message_size > kKubeletMessageLimit) return std::nullopt;
    }
  }
  return ids;
}

}  // namespace

Result<std::vector<Offer>> OffersFor(const Node& node) {
  // In gpushare's own spelling where that fits, so that the pods that its plugin started stay valid.
  auto units = UnitIds(node, [](const Card& card, std::int64_t unit, std::size_t) {
    return std::format("{}-_-{}", card.id, unit);
  });
  if (!units) {
    units = UnitIds(node, [](const Card&, std::int64_t, std::size_t number) { return ShortId(number); });
  }
  if (!units) {
    return std::unexpected(
        std::format("this node has more {0} of GPU memory than the kubelet can list (about 262,000); use "
                    "--memory-unit GiB, and {1} for finer amounts",
                    ToString(node.unit), native::kMemory));
  }
  Offer gpus{.resource = native::kGpus, .socket = "gpuslice.sock"};
  for (std::size_t i = 0; i < node.cards.size() * kContainersPerCard; ++i) {
    gpus.ids.push_back(std::format("share-{}", i));
  }
  std::vector<Offer> offers;
  offers.push_back(
      {.resource = gpushare::kMemory, .socket = "aliyungpushare.sock", .ids = std::move(*units)});
  offers.push_back(std::move(gpus));
  return offers;
}

}  // namespace gpuslice::agent
