#pragma once

#include "agent/deviceplugin/kubelet.h"
#include "agent/grants/node_pods.h"

// Allocate names no pod, but while it runs the kubelet already lists the pod that it is admitting.
namespace gpuslice::agent {

struct Candidate {
  const NodePod* pod = nullptr;
  const ContainerRequest* container = nullptr;
};

struct Matches {
  // The listed pods that have not started and whose next container to be served asks for exactly this. There
  // are two when the API server does not show yet that the kubelet has rejected one.
  std::vector<Candidate> candidates;
  // The listed pods that `pods` lacks. Unless `pods` is fresh, any of them could be the one.
  std::vector<std::string> strangers;
  // The same goes for a pod that is listed as unserved although `pods` has one of that name as started or
  // finished.
  bool some_name_may_be_reused = false;
  // The pods that have started with a grant, but whose container is listed without its devices.
  std::vector<Candidate> forgotten;
  // The UIDs of the pods that would be candidates had they not been refused.
  std::vector<std::string> refused;
};

Matches MatchAllocate(const std::string& resource, std::int64_t count, const std::vector<ListedPod>& listed,
                      const Pods& pods, const Grants& grants);

// For when the API server has had time to show every pod that the kubelet rejected. A candidate can then be
// false only by having taken the name of a deleted pod that the kubelet still lists, and so by having come
// after the true one.
void DropSuccessors(Matches& matches);

// Whether a pod that has not started was served this resource in a container that List leaves out, and may
// have a predecessor. The kubelet may then have been admitting that one, and only its checkpoint tells.
bool MayHaveServedPredecessor(const std::string& resource, const Pods& pods, const Grants& grants);

// Whether a pod that was served here has since been rejected by the kubelet, for CPU say, while the API
// server does not show that yet. Its room is about to come free.
bool SomeGrantIsEnding(const std::vector<ListedPod>& listed, const Pods& pods, const Grants& grants);

}  // namespace gpuslice::agent
