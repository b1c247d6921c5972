#pragma once

#include <set>

#include "api/fields/fields.h"
#include "model/claim.h"
#include "webhook/mutation/card_kinds.h"
#include "webhook/mutation/defaults.h"

// What the webhook does to a new pod. No I/O happens here, and doing it twice changes nothing more but the
// names of converted claims.
namespace gpuslice::webhook {

struct Rules {
  Spellings spellings = DefaultSpellings();  // Pods of the others are left alone.
  std::string scheduler;                     // Where GPU pods are routed. Empty: nowhere.
  std::string others_scheduler;              // And pods that ask for no GPU.
  std::vector<std::string> routed_from;
  std::string runtime_class;
  HamiDefaults hami_defaults;
  bool serves_mig_names = false;  // NVIDIA's, such as nvidia.com/mig-1g.10gb.
  bool converts_pods = false;     // To ResourceClaims.
};

struct Outcome {
  Json pod;         // With the patch applied. It may be null where there is no patch.
  JsonArray patch;  // A JSON Patch.
  std::vector<std::string> warnings;
  std::string refusal;
};

// What the pod's namespace adds to the rules.
struct NamespaceRules {
  std::string quota;           // The one that limits its GPU memory, if any does.
  std::string default_memory;  // As DefaultMemoryOf gives it.
  // What the pod's spec.resourceClaims name, by the name of the entry. One that does not exist is left out.
  // None if claims are not served, or the pod names none.
  std::optional<std::map<std::string, Claim>> claims;
};

// The pod with every amount that it leaves to a default.
ChangedPod WithDefaults(const Json& pod, const Rules& rules, const NamespaceRules& ns);

// Takes any pod, since one that gets no card from us may still need a warning or a refusal.
// `status_only` has the resources that some node cannot list as devices.
Outcome PrepareGpuPod(const Json& pod, const Rules& rules, const std::set<std::string>& status_only,
                      const NamespaceRules& ns = {}, const CardKinds& cards = {});

// Warns of the ephemeral containers that `pod` has gained since `old_pod`, as PrepareGpuPod does of the
// others.
Outcome CheckEphemeralContainers(const Json& pod, const Json& old_pod, const Rules& rules);

// For a namespace whose pods must not be changed: refuses a GPU pod that would get no card as it is written.
Outcome CheckSkippedPod(const Json& pod, const Rules& rules, const std::set<std::string>& status_only);

// Routes a pod that asks nobody for a GPU and still has a node to be chosen, so that it is kept from using up
// the CPU and memory beside free cards.
Outcome RouteOtherPod(const Json& pod, const Rules& rules);

// Hides every card from the containers that ask for none, to which a CUDA image would otherwise show them
// all. With an `old_pod`, only from the ephemeral containers that it lacks.
Outcome HideCards(const Json& pod, const Rules& rules, const Json& old_pod = {});

}  // namespace gpuslice::webhook
