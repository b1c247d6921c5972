// The part of Ledger that knows which pods form a gang.

#include "model/ledger.h"

namespace gpuslice {
namespace {

int UnboundCount(const Pod& pod) { return AsksForGpu(pod) && pod.node.empty() ? 1 : 0; }

}  // namespace

void Ledger::SetGangSize(const std::string& gang, int size) {
  if (const auto found = gangs_.find(gang); found != gangs_.end()) found->second.size_of_pod_group = size;
}

void Ledger::SetSucceededMembers(const std::string& gang, int count) {
  if (const auto found = gangs_.find(gang); found != gangs_.end()) found->second.succeeded = count;
}

Gang Ledger::GangNamed(const std::string& name) const {
  Gang gang{.name = name};
  const auto found = gangs_.find(name);
  if (found == gangs_.end()) return gang;
  gang.size = found->second.size_of_pod_group;
  for (const auto& [uid, pod] : found->second.by_uid) {
    if (pod->is_ending) continue;
    gang.size = std::max(gang.size, pod->member->size);
    if (pod->awaits_claim && pod->node.empty()) continue;
    if (!AsksForGpu(*pod)) {
      ++gang.others;
    } else if (!pod->node.empty()) {
      gang.bound.push_back(pod);
    } else {
      (NodesOf(uid).empty() ? gang.waiting : gang.booked).push_back(pod);
    }
  }
  gang.others += std::clamp(gang.size - gang.Existing(), 0, found->second.succeeded);
  return gang;
}

std::vector<std::string> Ledger::GangsWithUnboundPods() const {
  std::vector<std::string> names;
  for (const auto& [name, pods] : gangs_) {
    if (pods.unbound > 0) names.push_back(name);
  }
  return names;
}

void Ledger::JoinGang(const Pod& pod) {
  if (!pod.member) return;
  GangPods& gang = gangs_[pod.member->gang];
  gang.by_uid[pod.uid] = &pod;
  gang.unbound += UnboundCount(pod);
}

// A pod that is only replaced by its next version leaves the gang's size behind.
void Ledger::LeaveGang(const Pod& pod, bool has_gone) {
  if (!pod.member) return;
  GangPods& gang = gangs_.at(pod.member->gang);
  gang.by_uid.erase(pod.uid);
  gang.unbound -= UnboundCount(pod);
  if (has_gone && gang.by_uid.empty()) gangs_.erase(pod.member->gang);
}

}  // namespace gpuslice
