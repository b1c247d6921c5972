#include "scheduler/autoscaling/autoscaler.h"

#include "base/programs.h"
#include "scheduler/cache/replan_interval.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToSettle = 1s;
constexpr Duration kTimeForWrites = 1s;  // Of each kind, in one round.
constexpr Duration kLongestWaitForRound = 10s;
constexpr std::size_t kMostNodesWanted = 100;

// If waiting pods make the autoscaler add a node by themselves, the placeholder must fit beside them, or it
// would add a second. So it asks for no more than they leave.
Host HostToAskFor(const NewNode& node, const NodeType& type) {
  Host largest;
  Host left = type.node.allocatable;
  for (const Owner& owner : node.pods) {
    largest = Larger(largest, owner.pod().request.host);
    left = left - owner.pod().request.host;
  }
  return largest - (largest - left);
}

Json RulesToAskWith(const NewNode& node, const PoolNodeType& type, SchedulingRules& rules) {
  Json asked = rules.NodeRulesOf(node.pods.front().pod());
  TextMap selector = type.selector;
  selector.merge(ToTextMap(At(asked, "nodeSelector")));
  asked.as_object()["nodeSelector"] = ToJson(selector);
  return asked;
}

SchedulerCache::ExpectedNode Expected(const NewNode& node, const Json& asked, const NodeDirectory& nodes) {
  const auto is_it = [asked, &nodes](const Node& it) {
    const auto entry = nodes.Find(it.name);
    return entry && Selects(asked, entry->traits);
  };
  return {.is_it = is_it, .uids = {std::from_range, node.pods | std::views::transform(&Owner::uid)}};
}

}  // namespace

Autoscaler::Autoscaler(const std::shared_ptr<kube::Login>& login, SchedulerCache& cache, kube::Client& client,
                       const NodeDirectory& nodes, const AutoscalingOptions& options)
    : cache_(cache),
      client_(client),
      nodes_(nodes),
      types_(options.pools),
      placeholders_(login, client, options.ns),
      guard_(cache, client, nodes, options.guards_nodes) {}

void Autoscaler::Tick() {
  const Time now = Clock::now();
  if (now < next_round_) return;
  Snapshot cluster;
  const WaitingDemand demand = TakeDemand(cluster, now);
  const std::unique_ptr<Policy> policy = cache_.CopyPolicy();
  const SchedulingRules::TraitsOf traits_of = nodes_.Traits();
  SchedulingRules rules(cluster, traits_of, [&]() -> const auto& { return volumes_.Rules(); });
  types_.Learn(cluster, traits_of);
  const std::vector<PoolNodeType> types = types_.Types(now);
  const NewNodesPlan plan = PlanNodes(cluster, demand.applicants, types, *policy, rules);
  next_round_ = now + ReplanInterval(now, 1, kLongestWaitForRound);

  std::vector<Placeholders::Wish> wishes;
  std::set<std::string> keys;
  std::vector<SchedulerCache::ExpectedNode> expected;
  for (const NewNode& node : plan.nodes) {
    const PoolNodeType& type = types[node.type];
    keys.insert(type.key);
    wishes.push_back({.pool = types_.pool(type).name,
                      .rules = RulesToAskWith(node, type, rules),
                      .host = HostToAskFor(node, type)});
    if (!type.node.cards.empty()) expected.push_back(Expected(node, wishes.back().rules, nodes_));
  }
  cache_.ExpectNodes(std::move(expected));
  types_.NoteWanted(keys, now);
  const Result<> asked = placeholders_.Keep(wishes, cluster, Clock::now() + kTimeForWrites);
  OpenStartedNodes(cluster);
  if (asked) scale_up_.Clear();
  if (!asked) scale_up_.Report("cannot ask for nodes: " + asked.error().Text());

  for (const Owner& owner : plan.in_free_room) cluster.Add(owner, Allocation::State::kReserved);
  const Result<> guarded = guard_.Tend(
      cluster, *policy, [&](const Pod& pod, const NodeInfo& info) { return rules.MayRunOn(pod, info); },
      Clock::now() + kTimeForWrites);
  if (guarded) scale_down_.Clear();
  if (!guarded) scale_down_.Report("cannot guard nodes from scale-down: " + guarded.error().Text());

  TextMap news;
  for (const auto& [node, wish] : std::views::zip(plan.nodes, wishes)) {
    for (const Owner& owner : node.pods) {
      news[owner.uid()] =
          asked ? NodeAskedOf(wish.pool) : NoNodeBecause("that failed; gpuslice-scheduler's log says why");
    }
  }
  const Time deadline = Clock::now() + kTimeForWrites;
  for (const Owner& owner : demand.applicants | std::views::join) {
    Tell(owner.pod(), FirstOf({ValueOf(news, owner.uid()), WhyNoNewNode(plan.verdicts.at(owner.uid()))}),
         deadline);
  }
  for (const auto& [owner, why] : demand.left_out) Tell(owner.pod(), NoNodeBecause(why), deadline);
}

// The pods that wait at the start count at once, or a restart would withdraw every placeholder.
WaitingDemand Autoscaler::TakeDemand(Snapshot& cluster, Time now) {
  const Time since = std::exchange(has_started_, true) ? now : Time();
  std::map<std::string, Time> waiting_since;
  WaitingDemand demand;
  std::vector<Owner> reserved;
  cache_.WithLedger([&](const Ledger& ledger) {
    cluster = ledger.snapshot().Fork();
    reserved = ledger.FirmReservations();
    demand = DemandIn(ledger, [&](const Pod& pod) {
      const Time began = waiting_since[pod.uid] = waiting_since_.try_emplace(pod.uid, since).first->second;
      return began <= now - kTimeToSettle;
    });
  });
  waiting_since_ = std::move(waiting_since);
  for (const Owner& owner : reserved) cluster.Add(owner, Allocation::State::kReserved);
  return demand;
}

NewNodesPlan Autoscaler::PlanNodes(const Snapshot& cluster, std::vector<Applicant> applicants,
                                   const std::vector<PoolNodeType>& types, const Policy& policy,
                                   SchedulingRules& rules) {
  if (applicants.empty()) return {};
  // Where a rule is one that we cannot check, only kube-scheduler's offer shows which nodes pass it.
  std::map<std::string, std::optional<std::vector<std::size_t>>> offers;
  const auto may_run_on = [&](const Pod& pod, const NodeInfo& info) {
    if (!rules.MayRunOn(pod, info)) return false;
    if (!pod.has_opaque_rules) return true;
    const auto [entry, is_new] = offers.try_emplace(pod.uid);
    if (is_new) entry->second = cache_.NodesOfferedTo(pod.uid);
    const auto& offered = entry->second;
    return !offered || std::ranges::binary_search(*offered, info.number);
  };
  const auto agreement_of = [&](const Pod& pod, std::size_t type, const Pod* first) {
    const Json own = rules.NodeRulesOf(pod);
    const Agreement agreement = AgreementOf(own, types[type]);
    if (agreement != Agreement::kPossible || first == nullptr) return agreement;
    const Json asked = rules.NodeRulesOf(*first);
    const bool is_asked_for =
        At(own, "nodeSelector") == At(asked, "nodeSelector") && At(own, "affinity") == At(asked, "affinity");
    return is_asked_for ? Agreement::kSure : agreement;
  };
  return PlanNewNodes(
      {.cluster = cluster.Fork(),
       .applicants = std::move(applicants),
       .types = {types.begin(), types.end()},
       .most_by_pool = types_.MostByPool(),
       .most = kMostNodesWanted},
      {.policy = policy,
       .may_run_on = may_run_on,
       .agreement_of = agreement_of,
       .may_join = [&](const Pod& pod, const NodeInfo& info) { return rules.MayJoin(pod, info); }});
}

// A write that fails is made again in the next round.
void Autoscaler::OpenStartedNodes(const Snapshot& cluster) {
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const auto entry = IsServing(info.node) ? nodes_.Find(info.node.name) : nullptr;
    if (!entry || entry->startup_taint_removal.is_null()) return;
    const Result<> removed =
        WriteUnlessOutdated(client_, kube::PatchNode(info.node.name, entry->startup_taint_removal));
    if (removed) opening_.Clear();
    if (!removed) opening_.Report("cannot remove the startup taint: " + removed.error().Text());
  });
}

// A write that fails or is put off is made in a later round, since the pod still shows otherwise.
void Autoscaler::Tell(const Pod& pod, const std::string& news, Time deadline) {
  if (pod.scale_up.view() == news || Clock::now() >= deadline) return;
  const bool is_written =
      client_.Do(kube::AnnotatePod(kube::RefTo(pod), ToJson({{kScaleUpAnnotation, news}}), 10s)).has_value();
  if (!is_written || news.starts_with(NoNodeBecause(""))) return;
  post_({.kind = "Pod",
         .object = kube::RefTo(pod),
         .warning = false,
         .reason = "GPUNodeRequested",
         .message = "No card has room, so " + news,
         .component = kSchedulerProgram});
}

}  // namespace gpuslice::scheduler
