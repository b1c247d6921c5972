#include "diagnose/forecast/room_trial.h"

#include <fmt/format.h>

#include "diagnose/forecast/existing_workload.h"

namespace gpuslice::diagnose {
namespace {

bool HasNode(const Json& pod) { return !TextOf(At(pod, "spec", "nodeName")).empty(); }

const AdmittedPods& FirstGpuPods(const std::vector<AdmittedPods>& all) {
  const auto found =
      std::ranges::find_if(all, [](const AdmittedPods& it) { return AsksForGpu(it.pending.pod); });
  return found != all.end() ? *found : all.front();
}

}  // namespace

RoomTrial Room::Try(const manifests::Object& object, const AdmissionTrial& admitted, const std::string& ns) {
  Namespace& in = NamespaceNamed(ns);
  std::vector<Json> old = TakePodsOf(object, admitted.live, ns);
  const AdmittedPods& first = FirstGpuPods(admitted.pods);
  if (const auto over = std::ranges::find_if(
          admitted.pods, [](const AdmittedPods& it) { return it.over_quota.has_value(); });
      old.empty() && over != admitted.pods.end()) {
    return {.stuck = &*over, .over_quota = over->over_quota};
  }
  RoomTrial trial{
      .keeps_its_pods = !old.empty() && std::ranges::all_of(old, HasNode) &&
                        KeepsItsPods(object, admitted.live, admitted.stored) &&
                        (admitted.pods.size() == 1 || std::ssize(old) >= manifests::CopiesOf(admitted.pods)),
      .verdicts = what_if_.FilterNodes(first.pending)};
  const std::optional<std::int64_t> most_unavailable = MostUnavailable(object, first.copies);
  std::int64_t booked = 0;
  bool has_stalled = false;
  if (trial.keeps_its_pods) {
    booked = std::min(std::ssize(old), manifests::CopiesOf(admitted.pods));
    old.erase(old.begin(), old.begin() + booked);
  } else if (!old.empty()) {
    trial.replaced = old.size();
    if (most_unavailable) booked = RollOut(first, *most_unavailable, old, in);
    has_stalled = most_unavailable && booked < first.copies && !old.empty();
  }
  for (const Json& pod : old) Remove(pod, in);
  BookTheRest(admitted, booked, in, trial);
  if (trial.stuck != nullptr) return trial;
  // Its own pods were in the way of those verdicts.
  if (trial.keeps_its_pods || trial.replaced > 0) trial.verdicts = {};
  if (has_stalled) trial.fitting = booked;
  trial.would_block_next_rollout =
      !has_stalled && most_unavailable == 0 && AsksForGpu(first.pending.pod) &&
      (in.quotas.WhyNot(first.pod) || what_if_.FilterNodes(first.pending).fitting.empty());
  return trial;
}

std::vector<Error> Room::DoubtsIn(const std::string& ns) {
  std::vector<Error> doubts;
  if (!cluster_.knows_all_pods) {
    doubts.push_back(
        {.cause = "you lack the right to list the pods of all namespaces, so what the cards have free is not "
                  "known",
         .remedy =
             "ask as a user who has that right, or apply it and run kubectl gpuslice explain on its pod"});
  }
  if (!NamespaceNamed(ns).knows_quotas) {
    doubts.push_back({.cause = fmt::format("the ResourceQuotas of namespace {} cannot be read", ns),
                      .remedy = "ask as a user who may list them"});
  }
  return doubts;
}

Room::Namespace& Room::NamespaceNamed(const std::string& ns) {
  if (const auto found = namespaces_.find(ns); found != namespaces_.end()) return found->second;
  kube::Collection collection = kube::AllQuotas();
  collection.ns = ns;
  const auto quotas = reader_.ListWhole(collection, "quotas are not counted");
  return namespaces_
      .emplace(ns, Namespace{.knows_quotas = quotas.has_value(), .quotas = ServerQuotas(quotas.value_or({}))})
      .first->second;
}

std::vector<Json> Room::TakePodsOf(const manifests::Object& object, const Json& live, const std::string& ns) {
  if (live.is_null()) return {};
  std::optional<std::vector<Json>>& pods = NamespaceNamed(ns).pods;
  if (!pods) {
    kube::Collection collection = kube::UnfinishedPods();
    collection.ns = ns;
    pods = reader_.ListWhole(collection, "the pods that a workload has already are not known");
  }
  if (!pods) return {};
  const auto own =
      std::ranges::stable_partition(*pods, [&](const Json& pod) { return !BelongsTo(pod, object, live); });
  std::vector<Json> taken;
  for (Json& pod : own) {
    if (At(pod, "metadata", "deletionTimestamp").is_null()) {
      taken.push_back(std::move(pod));
    } else {
      Remove(pod, NamespaceNamed(ns));  // It will have gone.
    }
  }
  pods->erase(own.begin(), own.end());
  return taken;
}

// As the Deployment controller does it. Returns how many new pods found room, and leaves in `old` those that
// wait for the next.
std::int64_t Room::RollOut(const AdmittedPods& pods, std::int64_t most_unavailable, std::vector<Json>& old,
                           Namespace& in) {
  std::ranges::stable_partition(old, HasNode);
  for (std::int64_t booked = 0; booked < pods.copies; ++booked) {
    while (!old.empty() &&
           (!HasNode(old.back()) || std::ssize(old) + booked > pods.copies - most_unavailable)) {
      Remove(old.back(), in);
      old.pop_back();
    }
    if (Book(pods, 1, in) == 0) return booked;
  }
  return pods.copies;
}

void Room::BookTheRest(const AdmissionTrial& admitted, std::int64_t booked, Namespace& in, RoomTrial& trial) {
  for (const AdmittedPods& pods : admitted.pods) {
    const std::int64_t there = std::min(booked, pods.copies);
    booked -= there;
    const std::int64_t fitting = there + Book(pods, pods.copies - there, in);
    trial.fitting += fitting;
    if (fitting == pods.copies || trial.stuck != nullptr) continue;
    trial.stuck = &pods;
    trial.verdicts = what_if_.FilterNodes(pods.pending);
    if (!trial.verdicts.fitting.empty()) trial.over_quota = in.quotas.WhyNot(pods.pod);
  }
}

std::int64_t Room::Book(const AdmittedPods& pods, std::int64_t copies, Namespace& in) {
  const std::int64_t booked = what_if_.AddCopies(pods.pending, in.quotas.CopiesAllowed(pods.pod, copies));
  in.quotas.Add(pods.pod, booked);
  return booked;
}

void Room::Remove(const Json& pod, Namespace& in) {
  in.quotas.Remove(pod);
  what_if_.Remove(ReadPendingPod(pod));
}

}  // namespace gpuslice::diagnose
