#pragma once

#include <mutex>

#include "api/node.h"
#include "base/log.h"
#include "kube/watcher.h"

namespace gpuslice::agent {

struct SeenNode {
  std::string uid;
  TextMap labels;
  TextMap annotations;
  std::string kubelet_version;
  std::string kubelet_url;  // Empty if the node does not show it.

  // None unless the version is 1.x.
  [[nodiscard]] std::optional<std::int64_t> KubeletMinor() const;
};

// Keeps the Node object showing the agent's cards. It writes only when the object differs: at first, after
// the kubelet has zeroed a resource, or after the node was deleted and made again.
class NodePublisher {
 public:
  NodePublisher(const std::shared_ptr<kube::Login>& login, const std::string& node_name,
                std::chrono::seconds watch_length = kube::LongWatch());
  NodePublisher(const NodePublisher&) = delete;
  NodePublisher& operator=(const NodePublisher&) = delete;
  ~NodePublisher();

  // A node with no cards is published only while no plugin offers anything on it, so that an agent that
  // cannot work never takes out one that does.
  void Publish(Publication publication);

  // Whether the API server has answered, even if it has no such node.
  [[nodiscard]] bool HasListed() const;

  // None until the watch has shown the node.
  [[nodiscard]] std::optional<SeenNode> Seen() const;

  // Of the node, or "".
  [[nodiscard]] std::string Label(const std::string& key) const;

  // Those of the latest publication.
  [[nodiscard]] std::set<std::string> StatusOnlyResources() const;

  // Empty when the Node object is up to date.
  [[nodiscard]] std::string WhyNotPublished() const;

 private:
  kube::Subscriber Subscriber();
  void See(std::string object);
  void Tick();
  Result<> Write(const Publication& publication, const Json& object);

  mutable std::mutex mutex_;
  std::optional<Publication> wanted_;
  std::optional<SeenNode> seen_;
  std::optional<std::string> object_;  // None until listed; empty when there is no such node.
  bool changed_ = false;
  std::string why_not_published_;
  Time next_write_;
  log::RecurringProblem trouble_{"the node's cards are published"};
  kube::Client client_;
  kube::Watcher watcher_;
  Thread thread_;
};

}  // namespace gpuslice::agent
