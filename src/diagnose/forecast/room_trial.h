#pragma once

#include "diagnose/explain/node_verdicts.h"
#include "diagnose/forecast/admission_trial.h"
#include "diagnose/forecast/server_quotas.h"

// Whether the nodes and the quotas have room for a workload's pods, in place of any that it has already.
namespace gpuslice::diagnose {

struct RoomTrial {
  std::int64_t fitting = 0;
  bool keeps_its_pods = false;
  std::size_t replaced = 0;               // Its pods that would go.
  const AdmittedPods* stuck = nullptr;    // The first template with a pod that finds no room, if any does.
  std::optional<Error> over_quota;        // Why that finds none, unless `verdicts` say it.
  NodeVerdicts verdicts;                  // On that pod, or else on the first GPU pod before any was booked.
  bool would_block_next_rollout = false;  // They fit, and leave no room for one more.
};

// Each trial is beside those before it.
class Room {
 public:
  Room(const ClusterState& cluster, Reader& reader) : cluster_(cluster), reader_(reader), what_if_(cluster) {}

  // The result points into `admitted`, which has at least one template.
  RoomTrial Try(const manifests::Object& object, const AdmissionTrial& admitted, const std::string& ns);

  // What keeps this user from knowing the room there.
  std::vector<Error> DoubtsIn(const std::string& ns);

 private:
  struct Namespace {
    bool knows_quotas = false;
    ServerQuotas quotas;
    std::optional<std::vector<Json>> pods;  // Read when first needed.
  };

  Namespace& NamespaceNamed(const std::string& ns);
  std::vector<Json> TakePodsOf(const manifests::Object& object, const Json& live, const std::string& ns);
  std::int64_t RollOut(const AdmittedPods& pods, std::int64_t most_unavailable, std::vector<Json>& old,
                       Namespace& in);
  void BookTheRest(const AdmissionTrial& admitted, std::int64_t booked, Namespace& in, RoomTrial& trial);
  std::int64_t Book(const AdmittedPods& pods, std::int64_t copies, Namespace& in);
  void Remove(const Json& pod, Namespace& in);

  const ClusterState& cluster_;
  Reader& reader_;
  WhatIf what_if_;
  std::map<std::string, Namespace> namespaces_;
};

}  // namespace gpuslice::diagnose
