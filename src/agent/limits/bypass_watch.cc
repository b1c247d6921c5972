#include "agent/limits/bypass_watch.h"

namespace gpuslice::agent {

bool BypassWatch::IsSuspect(const Pod& pod, const CardUsage& card) {
  if (pod.phase != Phase::kStarted || card.usage.used > 0) return false;
  // Any program can drop a variable, so there it says little that one has loaded the library.
  return card.loading == Loading::kByVariable || (card.loading == Loading::kByFile && !card.usage.was_loaded);
}

std::vector<Bytes> BypassWatch::Take(const std::vector<Suspect>& suspects, const Readings& readings) {
  // A container with no count stands for all that it has booked, which would hide what a suspect uses.
  const std::vector<Bytes> by_pods = UsedByPods(readings, [&](const ContainerUse& use) {
    return std::ranges::any_of(suspects, [&](const Suspect& it) {
      return IsUseOf(use, it.pod->uid, it.card.container, it.card.card);
    });
  });
  decltype(watched_) kept;
  std::vector<Bytes> appeared(suspects.size());
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    const CardUsage& card = suspects[i].card;
    const auto position = FindCard(readings.node, card.card);
    const auto used = readings.cards.used.find(card.card);
    if (!position || used == readings.cards.used.end()) continue;
    const auto key = std::pair(card.folder.string(), card.card);
    const Bytes foreign = readings.node.cards[*position].foreign;
    Watched& watched = kept[key] = watched_.try_emplace(key, Watched{.before = foreign}).first->second;
    watched.before = std::min(watched.before, foreign);
    appeared[i] = watched.unexplained.Take(used->second, by_pods[*position] + watched.before);
  }
  watched_ = std::move(kept);
  return appeared;
}

}  // namespace gpuslice::agent
