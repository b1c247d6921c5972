#include "api/card_layout.h"

#include <ranges>

#include "base/text.h"

namespace gpuslice {
namespace {

constexpr std::size_t kMostProfiles = 32;

int NumberAt(const Json& json, const char* key, int most) {
  return static_cast<int>(std::clamp<std::int64_t>(IntegerOf(At(json, key)).value_or(0), 0, most));
}

std::string NameAt(const Json& json, const char* key) { return Printable(Shorten(TextAt(json, key), 100)); }

std::optional<MigProfile> ReadProfile(const Json& json) {
  MigProfile profile{.name = NameAt(json, "name"),
                     .size = Bytes(IntegerOf(At(json, "bytes")).value_or(0)),
                     .compute = NumberAt(json, "computePercent", 100),
                     .slices = NumberAt(json, "slices", kMostSlices)};
  for (const Json& item : ItemsOf(At(json, "starts")) | std::views::take(kMostSlices)) {
    const std::int64_t start = IntegerOf(item).value_or(-1);
    if (start < 0 || start > kMostSlices - profile.slices) return std::nullopt;
    profile.starts.push_back(static_cast<int>(start));
  }
  if (profile.name.empty() || profile.size == Bytes() || profile.slices == 0) return std::nullopt;
  return profile;
}

std::vector<std::size_t> WholeCardsOf(const Node& node) {
  std::vector<std::size_t> whole;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    if (!IsMig(node.cards[card])) whole.push_back(card);
  }
  return whole;
}

}  // namespace

JsonObject WriteMig(const Mig& mig) {
  if (mig.kind == Mig::Kind::kInstance) return {{"profile", mig.profile}, {"computePercent", mig.compute}};
  if (mig.kind == Mig::Kind::kDevice) {
    return {{"parent", mig.parent},
            {"device", mig.device},
            {"profile", mig.profile},
            {"computePercent", mig.compute},
            {"gpuInstance", mig.gpu_instance},
            {"computeInstance", mig.compute_instance}};
  }
  JsonArray profiles;
  for (const MigProfile& profile : mig.profiles) {
    profiles.push_back({{"name", profile.name},
                        {"bytes", profile.size.count()},
                        {"computePercent", profile.compute},
                        {"slices", profile.slices},
                        {"starts", JsonArray(profile.starts.begin(), profile.starts.end())}});
  }
  JsonObject json = {{"profiles", std::move(profiles)}};
  if (mig.foreign_slices != 0) json["foreignSlices"] = mig.foreign_slices;
  return json;
}

std::optional<Mig> ReadMig(const Json& json) {
  if (json.is_null()) return Mig();
  if (At(json, "parent").is_string()) {
    return Mig{.kind = Mig::Kind::kDevice,
               .compute = NumberAt(json, "computePercent", 100),
               .profile = NameAt(json, "profile"),
               .parent = NameAt(json, "parent"),
               .device = NumberAt(json, "device", UINT16_MAX),
               .gpu_instance = NumberAt(json, "gpuInstance", UINT16_MAX),
               .compute_instance = NumberAt(json, "computeInstance", UINT16_MAX)};
  }
  Mig mig{.kind = Mig::Kind::kOnDemand,
          .foreign_slices = static_cast<SliceMask>(NumberAt(json, "foreignSlices", UINT16_MAX))};
  for (const Json& item : ItemsOf(At(json, "profiles")) | std::views::take(kMostProfiles)) {
    std::optional<MigProfile> profile = ReadProfile(item);
    if (!profile) return std::nullopt;
    mig.profiles.push_back(std::move(*profile));
  }
  return mig;
}

JsonArray WriteLinks(const Node& node) {
  const std::vector<std::size_t> whole = WholeCardsOf(node);
  JsonArray rows;
  for (std::size_t a = 0; a + 1 < whole.size(); ++a) {
    std::vector<std::string> row;
    for (std::size_t b = a + 1; b < whole.size(); ++b)
      row.push_back(ToString(LinkBetween(node, whole[a], whole[b])));
    rows.emplace_back(Join(row, " "));
  }
  return rows;
}

void ReadLinks(const Json& rows, Node& node) {
  const std::vector<std::size_t> whole = WholeCardsOf(node);
  if (ItemsOf(rows).size() + 1 != whole.size()) return;
  for (std::size_t a = 0; a + 1 < whole.size(); ++a) {
    const std::vector<std::string> row = Split(TextOf(ItemsOf(rows)[a]), ' ');
    for (std::size_t i = 0; i < row.size() && a + 1 + i < whole.size(); ++i)
      SetLink(node, whole[a], whole[a + 1 + i], ParseLink(row[i]));
  }
}

}  // namespace gpuslice
