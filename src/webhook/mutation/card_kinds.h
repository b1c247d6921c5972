#pragma once

#include "model/request.h"

namespace gpuslice::webhook {

// The different cards of the cluster, which are few however many nodes there are.
class CardKinds {
 public:
  // The node must not be there yet.
  void Put(const Node& node);
  void Remove(const std::string& node);

  // Continues "container NAME", if its share cannot hold a CUDA context on some card that it may get. Else
  // "".
  [[nodiscard]] std::string WhyTooSmall(const ContainerRequest& container,
                                        const std::vector<Selector>& selectors) const;

  // None unless there are nodes, and they all count in the same units.
  [[nodiscard]] std::optional<Units> CommonUnits() const;

 private:
  struct Kind {
    std::string model;
    Bytes size;
    Bytes context;
    Units units;
    Mig::Kind mig = Mig::Kind::kOff;

    friend auto operator<=>(const Kind&, const Kind&) = default;
  };

  std::map<Kind, std::set<std::string>> nodes_by_kind_;
};

}  // namespace gpuslice::webhook
