#include "scheduler/autoscaling/pools.h"

#include <fmt/format.h>

#include <array>

#include "api/admission.h"
#include "api/resources.h"
#include "base/text.h"
#include "base/yaml.h"
#include "model/quantity.h"

namespace gpuslice::scheduler {
namespace {

constexpr auto kPoolMembers =
    std::to_array<std::string_view>({"name", "nodeSelector", "labels", "taints", "gpus", "gpuMemory", "model",
                                     "cpu", "memory", "maxNodes", "memoryUnit"});

// Reads the members of one pool, and keeps the first mistake.
class PoolReader {
 public:
  explicit PoolReader(const Json& entry) : entry_(entry) {}

  Result<Pool> Read() {
    for (const auto& member : MembersOf(entry_)) {
      if (!std::ranges::contains(kPoolMembers, std::string_view(member.key())))
        Refuse(member.key(), "is not known", "use " + Join({kPoolMembers.begin(), kPoolMembers.end()}, ", "));
    }
    Pool pool{.name = Text("name"), .selector = Labels("nodeSelector")};
    const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-'; };
    if (pool.name.empty() || pool.name.size() > 40 || !std::ranges::all_of(pool.name, is_plain) ||
        pool.name.starts_with('-') || pool.name.ends_with('-'))
      Refuse("name", "is missing or is no DNS label", "write up to 40 lower-case letters, digits and dashes");
    TextMap labels = pool.selector;
    labels.merge(Labels("labels"));
    pool.traits.labels = NodeLabels(labels);
    for (const Json& taint : ItemsOf(At(entry_, "taints"))) {
      if (TextAt(taint, "key").empty())
        Refuse("taints", "has an entry with no key", "write key, value and effect");
      if (At(taint, "effect") == "PreferNoSchedule") continue;
      pool.traits.taints.push_back({.key = TextAt(taint, "key"),
                                    .value = TextAt(taint, "value"),
                                    .effect = FirstOf({TextAt(taint, "effect"), "NoSchedule"})});
    }
    pool.node = ReadEmptyNode();
    pool.most_nodes = Count("maxNodes", 1'000'000);
    if (mistake_) return std::unexpected(*mistake_);
    return pool;
  }

 private:
  Node ReadEmptyNode() {
    Node node{.allocatable = {.millicores = Host::kMostMillicores,
                              .memory = Size("memory").value_or(Bytes(Bytes::kMost))}};
    if (Has("cpu")) {
      const std::optional<std::int64_t> millicores = ParseThousandths(Text("cpu"));
      if (!millicores) Refuse("cpu", "is no quantity", "write it as in 8 or 7500m");
      node.allocatable.millicores = std::min(millicores.value_or(0), Host::kMostMillicores);
    }
    const std::optional<MemoryUnit> unit = ParseMemoryUnit(FirstOf({Text("memoryUnit"), "GiB"}));
    if (!unit) Refuse("memoryUnit", "is no unit", "write GiB or MiB");
    node.units.gpushare = unit.value_or(MemoryUnit::kGiB);
    const std::optional<Bytes> size = Size("gpuMemory");
    const std::optional<std::size_t> cards = Count("gpus", Node::kMostCards);
    if (Has("gpus") != Has("gpuMemory") || cards == 0U || size == Bytes())
      Refuse("gpus", "and gpuMemory go together", "give both, and above 0, or leave both out");
    for (int index = 0; size && std::cmp_less(index, cards.value_or(0)); ++index) {
      node.cards.push_back({.id = std::to_string(index),
                            .index = index,
                            .minor = index,
                            .model = Text("model"),
                            .size = *size});
    }
    ServeAsAnAgentWould(node, EverySpelling());
    return node;
  }

  [[nodiscard]] bool Has(const char* member) const { return !Text(member).empty(); }

  [[nodiscard]] std::string Text(const char* member) const { return TextIn(At(entry_, member)); }

  // JSON keeps its numbers and booleans.
  static std::string TextIn(const Json& value) {
    if (value.is_null()) return "";
    return value.is_string() ? std::string(Trim(TextOf(value))) : ToPrintableText(value);
  }

  TextMap Labels(const char* member) {
    if (Has(member) && !At(entry_, member).is_object())
      Refuse(member, "is no map", "write it as in {pool: t4}");
    TextMap labels;
    for (const auto& label : MembersOf(At(entry_, member))) labels[label.key()] = TextIn(label.value());
    return labels;
  }

  std::optional<Bytes> Size(const char* member) {
    const std::optional<Bytes> size = ParseSize(Text(member));
    if (Has(member) && !size) Refuse(member, "is no size with a unit", "write it as in 16Gi");
    return size;
  }

  std::optional<std::size_t> Count(const char* member, std::int64_t most) {
    if (!Has(member)) return std::nullopt;
    const std::int64_t count = ParseInteger(Text(member)).value_or(-1);
    if (count >= 0 && count <= most) return count;
    Refuse(member, "is no count", fmt::format("write a whole number up to {}", most));
    return std::nullopt;
  }

  void Refuse(std::string_view member, std::string_view why, std::string remedy) {
    if (!mistake_) {
      mistake_ =
          InvalidError(fmt::format("{} {}", Printable(Shorten(member, 40)), why), std::move(remedy)).error();
    }
  }

  const Json& entry_;
  std::optional<Error> mistake_;
};

}  // namespace

Result<std::vector<Pool>> ParsePools(std::string_view text) {
  const Result<Json> list = ParseYaml(text);
  if (!list) return std::unexpected(list.error().Within("--node-pools, "));
  if (!list->is_null() && !list->is_array()) {
    return InvalidError("--node-pools is no list",
                        "write it as in [{name: t4, nodeSelector: {pool: t4}, gpus: 1, gpuMemory: 15Gi}]");
  }
  std::vector<Pool> pools;
  for (const Json& entry : ItemsOf(*list)) {
    const std::string where = fmt::format("--node-pools, pool {}: ", pools.size() + 1);
    Result<Pool> pool = PoolReader(entry).Read();
    if (!pool) return std::unexpected(pool.error().Within(where));
    if (std::ranges::contains(pools, pool->name, &Pool::name)) {
      return InvalidError(where + "an earlier pool is named " + pool->name + " too",
                          "give each its own name");
    }
    if (pool->selector.empty() && ItemsOf(*list).size() > 1)
      return InvalidError(where + "it has no nodeSelector", "give it the labels that only its nodes have");
    pools.push_back(std::move(*pool));
  }
  if (!pools.empty()) return pools;
  return PoolReader(JsonObject{{"name", "default"}}).Read().transform([](Pool pool) {
    return std::vector{std::move(pool)};
  });
}

}  // namespace gpuslice::scheduler
