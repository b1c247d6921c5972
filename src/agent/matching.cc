#include "agent/matching.h"

namespace gpuslice::agent {
namespace {

const Grant& GrantOf(const Pod& pod, const Grants& grants) {
  static const Grant kNone;
  const auto found = grants.find(pod.uid);
  return found != grants.end() ? found->second : kNone;
}

bool WasServed(const std::string& container, const std::string& resource, const ListedPod& listed,
               const Grant& grant) {
  const auto shown = listed.containers.find(container);
  return shown != listed.containers.end() ? shown->second.contains(resource)
                                          : grant.served.contains({container, resource});
}

// The kubelet serves containers in order, so it is the one after the last that has been served.
const ContainerRequest* NextToServe(const Pod& pod, const std::string& resource, const ListedPod& listed,
                                    const Grant& grant) {
  const ContainerRequest* next = nullptr;
  for (const ContainerRequest& container : pod.request.containers) {
    if (!container.devices.contains(resource)) continue;
    if (WasServed(container.name, resource, listed, grant)) {
      next = nullptr;
    } else if (next == nullptr) {
      next = &container;
    }
  }
  return next;
}

std::string FullName(const ListedPod& pod) { return pod.space + "/" + pod.name; }

}  // namespace

Matches MatchAllocate(const std::string& resource, std::int64_t count, const std::vector<ListedPod>& listed,
                      const Pods& pods, const Grants& grants) {
  std::map<std::string, const NodePod*> by_name;
  for (const auto& [uid, seen] : pods) by_name[gpuslice::FullName(seen.pod)] = &seen;

  Matches matches;
  for (const ListedPod& entry : listed) {
    const auto seen = by_name.find(FullName(entry));
    if (seen == by_name.end()) {
      matches.strangers.push_back(FullName(entry));
      continue;
    }
    const Pod& pod = seen->second->pod;
    const Grant& grant = GrantOf(pod, grants);
    if (pod.phase != Phase::kWaiting || grant.refused) continue;
    const ContainerRequest* next = NextToServe(pod, resource, entry, grant);
    if (next != nullptr && next->devices.at(resource) == count) {
      matches.candidates.push_back({.pod = seen->second, .container = next});
    }
  }
  return matches;
}

bool SomeGrantIsEnding(const std::vector<ListedPod>& listed, const Pods& pods, const Grants& grants) {
  return std::ranges::any_of(pods, [&](const auto& entry) {
    const Pod& pod = entry.second.pod;
    const Grant& grant = GrantOf(pod, grants);
    if (pod.phase != Phase::kWaiting || grant.refused || grant.served.empty()) return false;
    // From 1.34 the kubelet stops listing a rejected pod; before, it lists it without its devices.
    const auto shown =
        std::ranges::find(listed, gpuslice::FullName(pod), [](const ListedPod& of) { return FullName(of); });
    return shown == listed.end() || std::ranges::any_of(grant.served, [&](const auto& served) {
             return !WasServed(served.first, served.second, *shown, grant);
           });
  });
}

}  // namespace gpuslice::agent
