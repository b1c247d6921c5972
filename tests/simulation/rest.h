#pragma once

#include "kube/call.h"
#include "simulation/store.h"

// The model API server's routes: those that the scheduler and the agent call.
namespace gpuslice::simulation {

// Anything but a watch.
kube::Reply Answer(Store& store, const kube::Call& call);

// What a list's or a watch's path asks for.
class Selection {
 public:
  explicit Selection(const std::string& path);

  [[nodiscard]] bool Has(const ApiPod& pod) const;
  [[nodiscard]] bool HasNode(const std::string& name) const;
  [[nodiscard]] bool Wants(const Change& change) const;
  // The watch's line for a change that it wants.
  [[nodiscard]] std::string EventOf(const Change& change) const;

 private:
  bool is_of_pods_;
  bool is_of_nodes_;
  bool is_of_claims_;
  bool leaves_out_ended_;
  std::string node_;
};

// The text after the last `key` in a path, up to the next "&".
std::string ValueAfter(const std::string& path, std::string_view key);

}  // namespace gpuslice::simulation
