#pragma once

#include <mutex>

#include "agent/grants/node_state.h"
#include "agent/publish/node_publisher.h"

namespace gpuslice::agent {

// Keeps the node's ResourceSlice showing the cards that take pods. The kubelet deletes the slice when it
// starts, and when the plugin has been away for 30 s.
class SlicePublisher {
 public:
  SlicePublisher(const std::shared_ptr<kube::Login>& login, const NodeState& state, const NodePublisher& node,
                 kube::Client& client);

  // Call it regularly, from one thread. It blocks on the API server.
  void Tick();

  // Empty once the API server has accepted a slice, and until it refuses one.
  [[nodiscard]] std::string WhyNotPublished() const;

 private:
  // It changes whenever the spec does, or the object is made again.
  struct Shown {
    std::string uid;
    std::int64_t generation = 0;

    friend bool operator==(const Shown&, const Shown&) = default;
  };

  static Shown ShownBy(const Json& slice);
  Result<Shown> Write(JsonObject spec, const std::string& node_uid);

  const std::string name_;
  const NodeState& state_;
  const NodePublisher& node_;
  kube::Client& client_;
  mutable std::mutex mutex_;
  Shown shown_;
  std::string why_not_published_ = "the node's ResourceSlice is not published yet";
  Shown written_;
  JsonObject written_spec_;
  Time next_write_;
  kube::Watcher watcher_;
};

}  // namespace gpuslice::agent
