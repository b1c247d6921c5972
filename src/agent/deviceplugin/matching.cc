#include "agent/deviceplugin/matching.h"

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

std::string FullName(const ListedPod& pod) { return pod.ns + "/" + pod.name; }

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
    const bool waits = pod.phase == Phase::kWaiting;
    const ContainerRequest* next = NextToServe(pod, resource, entry, waits ? grant : Grant());
    if (next == nullptr || next->devices.at(resource) != count) continue;
    if (!waits) {
      matches.some_name_may_be_reused |= seen->second->name_may_be_reused;
      if (pod.phase == Phase::kStarted && !grant.placement.cards.empty() &&
          entry.containers.contains(next->name))
        matches.forgotten.push_back({.pod = seen->second, .container = next});
    } else if (grant.refused) {
      matches.refused.push_back(pod.uid);
    } else if (!std::ranges::contains(matches.candidates, seen->second, &Candidate::pod)) {
      // The kubelet lists a name twice while a deleted pod's containers stop.
      matches.candidates.push_back({.pod = seen->second, .container = next});
    }
  }
  return matches;
}

void DropSuccessors(Matches& matches) {
  const std::vector<Candidate> all = matches.candidates;
  std::erase_if(matches.candidates, [&](const Candidate& later) {
    return later.pod->name_may_be_reused && std::ranges::any_of(all, [&](const Candidate& other) {
             return !other.pod->name_may_be_reused || SurelyCameBefore(*other.pod, *later.pod);
           });
  });
}

bool MayHaveServedPredecessor(const std::string& resource, const Pods& pods, const Grants& grants) {
  return std::ranges::any_of(grants, [&](const auto& entry) {
    const Grant& grant = entry.second;
    const auto seen = pods.find(entry.first);
    const bool is_ruled_out =
        seen != pods.end() && (seen->second.pod.phase != Phase::kWaiting || !seen->second.name_may_be_reused);
    return !is_ruled_out && grant.pod &&
           std::ranges::any_of(grant.pod->request.containers, [&](const ContainerRequest& container) {
             return container.role != Role::kApp && grant.served.contains({container.name, resource});
           });
  });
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
