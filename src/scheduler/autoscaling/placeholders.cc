#include "scheduler/autoscaling/placeholders.h"

#include <fmt/format.h>

#include "api/autoscaling.h"
#include "placement/plan/emptying.h"

namespace gpuslice::scheduler {
namespace {

// The name follows from what is asked for, so that a write can be repeated, by any instance.
std::map<std::string, Json> PlaceholdersByName(const std::vector<Placeholders::Wish>& wishes) {
  std::map<std::string, Json> by_name;
  std::map<std::string, int> alike;
  for (const auto& [pool, rules, host] : wishes) {
    const std::string stem =
        fmt::format("node-wanted-{}-{:08x}", pool, std::hash<std::string>()(ToText(rules)) >> 32U);
    const std::string name = fmt::format("{}-{}", stem, alike[stem]++);
    by_name[name] = PlaceholderPod(name, pool, rules, host);
  }
  return by_name;
}

}  // namespace

Placeholders::Placeholders(const std::shared_ptr<kube::Login>& login, kube::Client& client, std::string ns)
    : client_(client),
      ns_(std::move(ns)),
      watcher_(login, {.resource = "pods", .ns = ns_, .label_selector = kPlaceholderLabel},
               std::chrono::seconds(10),
               kube::SubscribeToAll<Seen>(
                   [](const Json& pod) {
                     return Seen{.pod = {.ns = TextAt(pod, "metadata", "namespace"),
                                         .name = TextAt(pod, "metadata", "name"),
                                         .uid = TextAt(pod, "metadata", "uid")},
                                 .is_unschedulable =
                                     At(ConditionOf(pod, "PodScheduled"), "reason") == "Unschedulable"};
                   },
                   [this](const std::vector<Seen>& all) {
                     const std::scoped_lock lock(mutex_);
                     seen_ = all;
                   })) {}

// The surplus goes first: a new node that gets its label would make its placeholder ask for another.
Result<> Placeholders::Keep(const std::vector<Wish>& wishes, const Snapshot& cluster, Time deadline) {
  if (const std::string why = watcher_.WhyNotLoaded(); !why.empty())
    return wishes.empty() ? Result<>() : UnavailableError(why);
  const std::map<std::string, Json> wanted = PlaceholdersByName(wishes);
  std::vector<Seen> seen;
  if (const std::scoped_lock lock(mutex_); !seen_.empty()) seen = seen_;
  for (const Seen& it : seen) {
    if (wanted.contains(it.pod.name)) continue;
    if (Result<> deleted = WriteUnlessOutdated(client_, kube::DeletePod(it.pod)); !deleted) return deleted;
  }
  if (wanted.empty() || !LabelNodesInUse(cluster, deadline)) return {};
  for (const auto& [name, pod] : wanted) {
    const auto known = std::ranges::find(seen, name, [](const Seen& it) { return it.pod.name; });
    if (known != seen.end() && known->is_unschedulable) continue;
    if (known == seen.end()) {
      const kube::Reply created = client_.Do(kube::CreatePod(ns_, pod, false));
      if (!created && created.error().status != 409) return std::unexpected(kube::ErrorOf(created.error()));
    }
    const kube::Call mark{.method = "PATCH",
                          .path = kube::PodPath({.ns = ns_, .name = name}) + "/status",
                          .body = ToText(UnschedulableStatus())};
    if (Result<> marked = WriteUnlessOutdated(client_, mark); !marked) return marked;
  }
  return {};
}

std::size_t Placeholders::Count() const {
  const std::scoped_lock lock(mutex_);
  return seen_.size();
}

// One pod of each node is enough. A node on which that fails holds up no other.
bool Placeholders::LabelNodesInUse(const Snapshot& cluster, Time deadline) {
  const std::string label = fmt::format(R"("{}":"true")", kOccupiesLabel);
  Result<> failure;
  bool has_written = false;
  for (const NodeInfo* info : cluster.NodeInfos()) {
    auto in_use = info->allocations | std::views::filter([](const Allocation& it) {
                    return NeedsItsNode(it) && it.state >= Allocation::State::kBound;
                  });
    const auto has_label = [&](const Allocation& it) { return it.owner.pod().labels.view().contains(label); };
    if (in_use.empty() || std::ranges::any_of(in_use, has_label)) continue;
    if (has_written && Clock::now() >= deadline) return false;
    const Result<> written =
        WriteUnlessOutdated(client_, SetOccupiesLabel(kube::RefTo(in_use.front().owner.pod()), true));
    has_written = has_written || written.has_value();
    if (!written) failure = written;
  }
  if (failure) labelling_.Clear();
  if (!failure) {
    labelling_.Report("cannot label a GPU pod, so its node may pass for a new one: " +
                      failure.error().Text());
  }
  return true;
}

Result<> WriteUnlessOutdated(kube::Client& client, kube::Call call) {
  const kube::Reply reply = client.Do(std::move(call));
  return reply || kube::IsOutdated(reply.error()) ? Result<>()
                                                  : std::unexpected(kube::ErrorOf(reply.error()));
}

kube::Call SetOccupiesLabel(const kube::Ref& pod, bool has_it) {
  const JsonObject labels = {{kOccupiesLabel, has_it ? Json("true") : Json()}};
  return {.method = "PATCH",
          .path = kube::PodPath(pod),
          .body = ToText(JsonObject{{"metadata", JsonObject{{"uid", pod.uid}, {"labels", labels}}}})};
}

}  // namespace gpuslice::scheduler
