#include "webhook/mutation/card_kinds.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/isolation.h"

namespace gpuslice::webhook {
namespace {

// For a card whose agent does not tell: a T4's, which is the least of the usual cards'.
constexpr Bytes kLeastContext = MiB(192);

}  // namespace

void CardKinds::Put(const Node& node) {
  if (!node.has_agent) return;
  for (const Card& card : node.cards) {
    const Bytes context = card.context > Bytes() ? card.context : kLeastContext;
    nodes_by_kind_[{.model = card.model,
                    .size = card.size,
                    .context = context,
                    .units = node.units,
                    .mig = card.mig.kind}]
        .insert(node.name);
  }
}

void CardKinds::Remove(const std::string& node) {
  for (auto& [kind, nodes] : nodes_by_kind_) nodes.erase(node);
  std::erase_if(nodes_by_kind_, [](const auto& entry) { return entry.second.empty(); });
}

std::optional<Units> CardKinds::CommonUnits() const {
  const std::set<Units> all(std::from_range,
                            nodes_by_kind_ | std::views::keys | std::views::transform(&Kind::units));
  return all.size() == 1 ? std::optional(*all.begin()) : std::nullopt;
}

std::string CardKinds::WhyTooSmall(const ContainerRequest& container,
                                   const std::vector<Selector>& selectors) const {
  if (container.is_isolated) return "";  // It gets a whole instance.
  std::vector<Selector> by_model = selectors;
  std::erase_if(by_model, NamesCards);
  std::set<std::string> models;
  Bytes needed;
  bool fits_some = false;
  for (const auto& [kind, nodes] : nodes_by_kind_) {
    if (!Allow(by_model, {.model = kind.model}) || !Suits({.mig = {.kind = kind.mig}}, container)) continue;
    const bool fits = Resolve(container.memory, kind.size, kind.units) > kind.context;
    fits_some = fits_some || fits;
    if (fits) continue;
    models.insert(Printable(Shorten(kind.model, 60)));
    needed = std::max(needed, kind.context);
  }
  if (models.empty()) return "";
  return fmt::format(
      "asks for too little GPU memory to start CUDA on {}, where a process's context is charged up to {}; "
      "ask for more{}",
      FirstFew({models.begin(), models.end()}, 3), ToString(needed),
      fits_some ? ", or use gpuslice.io/avoid-models" : "");
}

}  // namespace gpuslice::webhook
