#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <tuple>

#include "model/container_group.h"

namespace gpuslice {

// What the links of one node class mean for one request: which sets of cards it may have, which are the best
// linked, and what taking some costs the pods to come. It must not outlive its arguments, and is for one
// thread.
class LinkedSets {
 public:
  LinkedSets(const Request& request, const Node& node);

  // Else links play no part in placing the request there.
  static bool Matter(const Request& request, const Node& node) {
    return !node.links.empty() || HasRules(request);
  }
  static bool HasRules(const Request& request) { return request.needs_nvlink || request.needs_one_numa_node; }

  // Visits the sets of `count` of these cards that the request's rules allow. Where there are more sets than
  // eight cards can have, it visits one for each card, grown by adding the closest card each time.
  void ForEachSet(const CardList& cards, std::size_t count,
                  absl::FunctionRef<void(const CardList&)> visit) const;
  [[nodiscard]] bool HasSet(const CardList& cards, std::size_t count) const;

  // The lowest is the best: all joined by NVLink, then the closest, then the least Loss.
  using Rank = std::tuple<bool, int, double, int>;
  [[nodiscard]] Rank RankOf(const CardList& set, const Loads& booked) const;

  // The sets of ForEachSet that have the best rank. Many nodes of a class have the same cards free, so the
  // answer is kept. It is valid until the next call.
  [[nodiscard]] const std::vector<CardList>& BestSets(const CardList& cards, std::size_t count,
                                                      const Loads& booked) const;

  // How much worse the node's idle cards can be divided into linked pairs and fours without these, in
  // best-linked pairs.
  [[nodiscard]] double Loss(const CardList& taken, const Loads& booked) const;

  // None unless NVLink joins every two of them. Else from 0 to 1, which is as well as any two of the node's.
  [[nodiscard]] std::optional<double> NvlinkQuality(const CardList& set) const;

 private:
  using CardMask = std::uint32_t;
  struct CloseSet {
    CardMask cards = 0;
    int weight = 0;
  };
  struct Sums {
    int nvlinks = 0;
    int pcie = 0;
    bool is_joined = true;
  };

  [[nodiscard]] CardMask IdleCards(const Loads& booked) const;  // 0 where every Loss is.
  [[nodiscard]] Sums SumsOf(const CardList& set) const;
  [[nodiscard]] bool MayJoin(const CardList& set, std::size_t card) const;
  [[nodiscard]] CardList GrownFrom(std::size_t first, const CardList& cards, std::size_t count) const;
  // 0 for two cards that are as far apart as any of the node's.
  [[nodiscard]] int WeightOf(std::size_t a, std::size_t b) const;
  void FindCloseSets();
  [[nodiscard]] int BestDivision(CardMask idle, bool only_pairs) const;

  const Request& request_;
  const Node& node_;
  Link least_{.nvlinks = UINT8_MAX, .pcie = PciePath::kBoard};  // Over all pairs, for each member.
  Link most_;
  std::vector<std::vector<CloseSet>> by_first_card_;
  int best_pair_ = 0;
  mutable absl::flat_hash_map<std::pair<CardMask, bool>, int> divisions_;
  mutable absl::flat_hash_map<std::tuple<CardList, std::size_t, CardMask>, std::vector<CardList>> best_sets_;
};

}  // namespace gpuslice
