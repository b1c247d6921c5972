// The part of Books that preemption uses.
#include "scheduler/books.h"

namespace gpuslice::scheduler {
namespace {

// As kube-scheduler's own preemption does, it looks at a sample of a large cluster.
constexpr std::size_t kMostContestedNodes = 200;

}  // namespace

std::vector<std::string> Books::ContestedNodes(const Question& question, const Verdict& verdict) {
  std::vector<std::string> nodes;
  if (!question.pod.may_preempt || !ledger_.HasPodBelow(question.pod.priority)) return nodes;
  // A hold never causes an eviction, on its own node or on another.
  Judge without_holds = JudgeOf(question.pod);
  BriefOnAllNodes(without_holds, question.pod, Holds::Counted::kNone);
  for (const std::string& held : holds_.Nodes()) {
    const Account* account = ledger_.FindAccount(held);
    if (account != nullptr && !without_holds.WhyNot(*account) && std::ranges::contains(question.nodes, held))
      return nodes;
  }
  const auto is_below = [&](const Pod* other) {
    return other->priority < question.pod.priority && AsksForGpu(*other);
  };
  for (const Rejection& rejection : verdict.rejections) {
    if (!RoomWouldHelp(rejection.refusal)) continue;
    for (const std::size_t node : rejection.nodes) {
      if (std::ranges::any_of(ledger_.PodsOn(question.nodes[node]), is_below))
        nodes.emplace_back(question.nodes[node]);
    }
  }
  if (nodes.size() <= kMostContestedNodes) return nodes;
  // Another sample each time, so that a later try finds the nodes that this one missed.
  std::vector<std::string> sample;
  std::ranges::sample(nodes, std::back_inserter(sample), kMostContestedNodes, sampler_);
  return sample;
}

std::vector<Books::Claim> Books::Claims(const std::function<bool(const std::string&)>& is_wanted) {
  const std::scoped_lock lock(mutex_);
  std::vector<Claim> claims;
  for (const auto& [uid, refused] : refused_) {
    const Pod* pod = refused.contested.empty() || !is_wanted(uid) ? nullptr : ledger_.FindPod(uid);
    if (pod != nullptr && pod->may_preempt && !pod->is_ending && ledger_.NodesOf(uid).empty())
      claims.push_back({.pod = *pod, .nodes = refused.contested, .offered = refused.since});
  }
  std::ranges::stable_sort(claims, std::greater(), [](const Claim& claim) { return claim.pod.priority; });
  return claims;
}

std::optional<Eviction> Books::PlanEviction(const Claim& claim, const std::set<std::string>& spared) {
  std::optional<Eviction> mildest;
  // Room has appeared since filter, perhaps on a node that has nobody to evict.
  if (!IsRefused(claim.pod.uid)) return mildest;
  for (const std::string& node : claim.nodes) {
    const std::scoped_lock lock(mutex_);
    const Account* account = ledger_.FindAccount(node);
    if (account == nullptr || account->node.cordoned) continue;
    auto eviction = gpuslice::PlanEviction(ledger_, *account, claim.pod,
                                           reservations_.Against(claim.pod, node, ledger_), spared);
    if (eviction && (!mildest || IsMilder(*eviction, *mildest))) mildest = std::move(eviction);
  }
  return mildest;
}

bool Books::IsRefused(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  return refused_.contains(uid);
}

void Books::Reserve(Pod placed) {
  const std::scoped_lock lock(mutex_);
  reservations_.Put(std::move(placed));
}

void Books::EndReservation(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  reservations_.Drop(uid);
}

}  // namespace gpuslice::scheduler
