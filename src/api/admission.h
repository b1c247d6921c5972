#pragma once

#include "api/fields/fields.h"

// What the webhook makes of a new pod's GPU resources. explain and simulate foresee it by the same code.
namespace gpuslice {

struct Admitted {
  // With the counts that were left out, and without the GPU resources of containers that ask for 0. Even a 0
  // would make kube-scheduler call the extender, and the kubelet reject the pod while the agent is down.
  Json pod;
  Request request;                      // That of `pod`, with every warning.
  std::vector<ContainerRequest> ours;   // Its containers in the spellings that are on.
  std::vector<std::size_t> zero_slots;  // The containers that asked for 0.
  std::string refusal;                  // A flaw that is not only another system's business.
};

// Whether an entry of a container's env tells NVIDIA's runtime to give it no card.
bool HidesCards(const Json& variable);

// `status_only` has the resources that some node cannot list as devices. Takes any JSON object.
Admitted Admit(Json pod, const Spellings& spellings, const std::set<std::string>& status_only);

// For where it is not known which spellings are on.
Spellings EverySpelling();
Admitted AdmitEverySpelling(Json pod, const std::set<std::string>& status_only);

// Why a pod that the webhook has not prepared can get no card, if that is so.
Flaw FlawWithoutWebhook(const Request& request, const std::set<std::string>& status_only);

}  // namespace gpuslice
