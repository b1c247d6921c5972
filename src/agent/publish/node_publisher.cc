#include "agent/publish/node_publisher.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/threads.h"
#include "base/url.h"
#include "kube/events.h"

namespace gpuslice::agent {

using namespace std::chrono_literals;

namespace {

std::string KubeletUrlOf(const Json& node) {
  const std::string address = ReadNode(node).address;
  const std::int64_t port =
      IntegerOf(At(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port")).value_or(0);
  return address.empty() || port == 0 ? "" : fmt::format("https://{}:{}", HostInUrl(address), port);
}

}  // namespace

std::optional<std::int64_t> SeenNode::KubeletMinor() const {
  const std::vector<std::string> parts = Split(kubelet_version, '.');
  return parts.size() >= 2 && parts[0] == "v1" ? ParseInteger(parts[1]) : std::nullopt;
}

NodePublisher::NodePublisher(const std::shared_ptr<kube::Login>& login, const std::string& node_name,
                             std::chrono::seconds watch_length)
    : client_(login),
      watcher_(login, kube::OneNode(node_name), watch_length, Subscriber()),
      thread_(Repeat(50ms, [this] { Tick(); })) {}

NodePublisher::~NodePublisher() { client_.Stop(); }

void NodePublisher::Publish(Publication publication) {
  const std::scoped_lock lock(mutex_);
  if (wanted_ == publication) return;
  changed_ = true;
  // A program may be waiting for a resize, which makes the agent no less ready.
  if (wanted_ && wanted_->node.resizes != publication.node.resizes) {
    next_write_ = {};
  } else {
    why_not_published_ = "the cards are not published yet";
  }
  wanted_ = std::move(publication);
}

bool NodePublisher::HasListed() const {
  const std::scoped_lock lock(mutex_);
  return object_.has_value();
}

std::optional<SeenNode> NodePublisher::Seen() const {
  const std::scoped_lock lock(mutex_);
  return seen_;
}

std::string NodePublisher::Label(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  return seen_ ? ValueOf(seen_->labels, key) : "";
}

std::set<std::string> NodePublisher::StatusOnlyResources() const {
  const std::scoped_lock lock(mutex_);
  return wanted_ ? wanted_->node.status_only : std::set<std::string>();
}

std::string NodePublisher::WhyNotPublished() const {
  if (std::string why = watcher_.WhyNotLoaded(); !why.empty()) return why;
  const std::scoped_lock lock(mutex_);
  return why_not_published_;
}

kube::Subscriber NodePublisher::Subscriber() {
  // As text, because a copy of a parsed value would share its document's memory across threads.
  return kube::Subscribe<std::string>(
      ToText,
      [this](const std::vector<std::string>& nodes, kube::Revision, Time) {
        See(nodes.empty() ? "" : nodes[0]);
      },
      [this](std::string node, kube::Revision) { See(std::move(node)); },
      [this](const std::string&, kube::Revision) { See(""); });
}

void NodePublisher::See(std::string object) {
  const Result<Json> node = ParseJson(object);
  const std::scoped_lock lock(mutex_);
  seen_.reset();
  if (node) {
    seen_ = {.uid = TextAt(*node, "metadata", "uid"),
             .labels = ToTextMap(At(*node, "metadata", "labels")),
             .annotations = ToTextMap(At(*node, "metadata", "annotations")),
             .kubelet_version = TextAt(*node, "status", "nodeInfo", "kubeletVersion"),
             .kubelet_url = KubeletUrlOf(*node)};
  }
  object_ = std::move(object);
  changed_ = true;
}

void NodePublisher::Tick() {
  std::unique_lock lock(mutex_);
  if (!changed_ || !wanted_ || !object_ || Clock::now() < next_write_) return;
  changed_ = false;
  const Publication wanted = *wanted_;
  const Json object = ParseJson(*object_).value_or(nullptr);
  lock.unlock();
  const Result<> written = Write(wanted, object);
  lock.lock();
  if (wanted_ == wanted) why_not_published_ = ErrorText(written);
  if (written) {
    trouble_.Clear();
  } else {
    trouble_.Report(written.error().Text());
    changed_ = true;
  }
}

Result<> NodePublisher::Write(const Publication& publication, const Json& object) {
  const Node& wanted = publication.node;
  if (object.is_null()) {
    return FailedError("the cluster has no node \"" + wanted.name + "\"", "check NODE_NAME or --node-name");
  }
  const std::optional<Json> patch = PublishingPatch(object, publication);
  if (!patch || (wanted.cards.empty() && !ReadNode(object).offered.empty())) return {};
  {
    // Gives the watch time to show the write, and slows a fight with another writer.
    const std::scoped_lock lock(mutex_);
    next_write_ = Clock::now() + (wanted_ == publication ? 1s : 0s);
  }
  const kube::Reply reply = client_.Do(kube::PatchNodeStatus(wanted.name, *patch, 10s));
  if (!reply)
    return std::unexpected(kube::ErrorOf(reply.error()).Within("cannot publish the node's cards: "));
  if (wanted.fault.empty()) return {};
  const kube::Event event = kube::EventOnNode(wanted.name, "GPUsUnavailable", wanted.fault.Text());
  if (const Result<> posted = kube::PostEvent(client_, event); !posted) log::Warn(posted.error().Text());
  return {};
}

}  // namespace gpuslice::agent
