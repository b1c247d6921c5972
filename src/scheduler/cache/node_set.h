#pragma once

#include <boost/dynamic_bitset.hpp>

#include <vector>

namespace gpuslice::scheduler {

// Nodes by their number in the ledger, at one bit each: every waiting pod has several such sets.
class NodeSet {
 public:
  void Add(std::size_t number) {
    if (number >= bits_.size()) bits_.resize(std::max(number + 1, 2 * bits_.size()));
    bits_.set(number);
  }
  void AddAllBelow(std::size_t end) { bits_ = boost::dynamic_bitset<>(end).set(); }
  void Remove(std::size_t number) {
    if (number < bits_.size()) bits_.reset(number);
  }

  [[nodiscard]] bool Has(std::size_t number) const { return number < bits_.size() && bits_.test(number); }
  [[nodiscard]] bool IsEmpty() const { return bits_.none(); }

  friend bool operator==(const NodeSet&, const NodeSet&) = default;
  friend NodeSet operator-(NodeSet set, const NodeSet& less) {
    if (set.bits_.empty() || less.bits_.empty()) return set;
    boost::dynamic_bitset<> resized = less.bits_;
    resized.resize(set.bits_.size());
    set.bits_ -= resized;
    return set;
  }

  [[nodiscard]] std::vector<std::size_t> Numbers() const {
    std::vector<std::size_t> numbers;
    for (auto next = bits_.find_first(); next < bits_.size(); next = bits_.find_next(next))
      numbers.push_back(next);
    return numbers;
  }

 private:
  boost::dynamic_bitset<> bits_;
};

}  // namespace gpuslice::scheduler
