#include "diagnose/state/cluster_state.h"

#include <fmt/format.h>

#include <array>
#include <future>
#include <mutex>

#include "api/compat/hami.h"
#include "api/gang.h"
#include "api/node.h"
#include "api/pod.h"
#include "base/text.h"
#include "cluster/ledger_sources.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

bool NamesSomeGpu(const Counts::value_type& amount) {
  return amount.second > 0 && IsNameOfSomeGpu(amount.first);
}

// Our own image can run under gpushare's names, so only the image tells.
bool IsOtherPlugin(const Json& spec) {
  constexpr std::array kImages = {"k8s-device-plugin",  "gpushare-plugin",  "volcano-device-plugin",
                                  "vgpu-device-plugin", "projecthami/hami", "nvidia-gpu-device-plugin"};
  return std::ranges::any_of(ItemsOf(At(spec, "containers")), [&](const Json& container) {
    const std::string_view image = TextOf(At(container, "image"));
    const bool is_plugin = std::ranges::any_of(ItemsOf(At(container, "volumeMounts")), [](const Json& mount) {
      return TextOf(At(mount, "mountPath")).contains("device-plugin");
    });
    return is_plugin && std::ranges::any_of(kImages, [&](const char* name) { return image.contains(name); });
  });
}

void AddContainerStates(const Json& object, const Pod& pod, ClusterState& cluster) {
  if (!AsksForGpu(pod) && ComponentOf(object) != "agent") return;
  if (TextAt(object, "status", "phase") == "Pending" || !TroubleOf(object).empty()) {
    cluster.troubled.push_back(Detached(object));
  } else if (AsksForGpu(pod)) {
    std::string& last = cluster.last_gpu_start[pod.node];
    last = std::max(last, LastStartOf(object));
  }
}

void AddPod(const Json& object, const Pod& pod, const Ledger& ledger, ClusterState& cluster) {
  const Json& spec = At(object, "spec");
  if (!ComponentOf(object).empty()) cluster.own_pods.push_back(Detached(object));
  if (pod.node.empty()) {
    if (AsksForGpu(pod)) {
      cluster.waiting.push_back(ReadPendingPod(object, ledger));
    } else if (!pod.request.flaw.empty() || std::ranges::any_of(ExtendedRequestOf(spec), NamesSomeGpu)) {
      cluster.waiting_for_other_gpus.push_back(ReadPendingPod(object));
    }
  } else {
    for (const auto& [name, amount] : ExtendedRequestOf(spec))
      cluster.extended_taken[pod.node][name] += amount;
    AddContainerStates(object, pod, cluster);
    if (hami::GaveMoreThanAsked(object, pod.request)) cluster.undercounted_hami_pods.push_back(FullName(pod));
    if (IsOtherPlugin(spec)) cluster.other_plugins.push_back({.node = pod.node, .pod = FullName(pod)});
  }
}

// As Reader::List.
Result<bool> Load(Reader& reader, const cluster::LedgerSource& source, const std::string& loss) {
  const kube::Subscriber& subscriber = source.subscriber;
  return reader.List(source.collection, loss, subscriber.list_started, subscriber.listed)
      .transform([&](bool is_allowed) {
        subscriber.list_ended(0);
        return is_allowed;
      });
}

// For what the rest can do without.
void LoadIfPossible(Reader& reader, const cluster::LedgerSource& source, const std::string& loss) {
  if (const Result<bool> loaded = Load(reader, source, loss); !loaded) {
    reader.NoteGap(fmt::format("{}, because listing {} failed: {}", loss, source.collection.resource,
                               loaded.error().Text()));
  }
}

// `state` gets all but the ledger.
Result<bool> ReadPods(Reader& reader, const std::string& ns, const std::string& loss,
                      const cluster::WithLedger& with_ledger, ClusterState& state) {
  cluster::LedgerSource source = cluster::PodSource(
      with_ledger, [&](const Ledger& ledger, const Json& object, const Pod& pod, Revision) {
        if (pod.claims) {
          AddPod(object, ledger.WithClaims(pod, 0), ledger, state);
        } else {
          AddPod(object, pod, ledger, state);
        }
      });
  source.collection.ns = ns;
  source.subscriber.list_started = [&, begin = source.subscriber.list_started] {
    state = {};
    begin();
  };
  return Load(reader, source, loss);
}

// Most clusters have none, or none for our cards, so a failure is worth a note only once a pod is seen to
// name one.
std::string ReadClaims(Reader& reader, const std::string& home, const cluster::WithLedger& with_ledger) {
  cluster::LedgerSource source = cluster::ClaimSource(with_ledger);
  source.collection.page_size = 500;
  auto loaded = cluster::Load(reader.client(), source, std::chrono::seconds(30));
  if (!loaded && loaded.error().status == 403) {
    source.collection.ns = home;
    loaded = cluster::Load(reader.client(), source, std::chrono::seconds(30));
  }
  return loaded || loaded.error().status == 404 ? "" : kube::Describe(loaded.error());
}

// Only if a pod waits for one. As for the scheduler, pods whose PodGroups cannot be read start one by one.
void ReadPodGroups(Reader& reader, Ledger& ledger) {
  std::map<std::string, std::vector<std::string>> by_namespace;
  for (const std::string& name : ledger.GangsWithUnboundPods()) {
    if (ledger.GangNamed(name).size == 0) by_namespace[name.substr(0, name.find('/'))].push_back(name);
  }
  for (const auto& [ns, gangs] : by_namespace) {
    const auto groups = reader.ListWhole({.resource = "podgroups", .ns = ns, .group = kPodGroupApi},
                                         "the sizes of groups are not known");
    for (const std::string& name : groups ? std::vector<std::string>() : gangs) ledger.SetGangSize(name, 1);
    for (const Json& group : groups.value_or(std::vector<Json>()))
      ledger.SetGangSize(NameOf(group), ReadPodGroupSize(group));
  }
}

}  // namespace

Result<ClusterState> ReadClusterState(Reader& reader, const std::string& home) {
  Ledger ledger;
  std::mutex mutex;
  const cluster::WithLedger with_ledger = [&](const std::function<void(Ledger&)>& use) {
    const std::scoped_lock lock(mutex);
    use(ledger);
  };
  std::map<std::string, NodeFacts> nodes;
  const auto note_facts = [&](const Json& object, const Node& node) {
    const std::string ready = TextAt(ConditionOf(object, "Ready"), "status");
    nodes[node.name] = {.traits = ReadTraits(object),
                        .allocatable = ExtendedIn(At(object, "status", "allocatable")),
                        .is_down = !ready.empty() && ready != "True"};
  };
  auto nodes_listed = std::async(std::launch::async, [&] {
    return Load(reader, cluster::NodeSource(with_ledger, note_facts), "nodes and their cards are not known");
  });
  const std::string why_no_claims = ReadClaims(reader, home, with_ledger);
  ClusterState state;
  Result<bool> pods_listed =
      ReadPods(reader, "", "other namespaces' pods are not counted, and cards may be fuller than shown",
               with_ledger, state);
  const bool knows_all_pods = pods_listed.value_or(false);
  if (pods_listed && !knows_all_pods)
    pods_listed = ReadPods(reader, home, "no pod is counted", with_ledger, state);
  const Result<bool> knows_nodes = nodes_listed.get();
  if (!knows_nodes) return std::unexpected(knows_nodes.error());
  if (!pods_listed) return std::unexpected(pods_listed.error());

  state.knows_some_pods = *pods_listed;
  state.knows_all_pods = knows_all_pods;
  state.knows_nodes = *knows_nodes;
  if (state.knows_nodes) {
    LoadIfPossible(reader, cluster::WithdrawalSource(with_ledger),
                   "cards that an unhealthy-gpu ConfigMap closes are shown as open");
  }
  if (state.knows_nodes || state.knows_some_pods) {
    cluster::LedgerSource quotas = cluster::QuotaSource(with_ledger);
    if (!knows_all_pods) quotas.collection.ns = home;
    LoadIfPossible(reader, quotas, "quotas are not counted");
  }
  if (!why_no_claims.empty() && ledger.HasPodsWithClaims())
    reader.NoteGap("ResourceClaims are not counted, and cards may be fuller than shown: " + why_no_claims);
  if (state.knows_some_pods) ReadPodGroups(reader, ledger);
  // A list that was started again may have lost a node.
  std::erase_if(nodes, [&](const auto& entry) { return ledger.FindNode(entry.first) == nullptr; });
  state.nodes = std::move(nodes);
  state.ledger = std::move(ledger);
  return state;
}

}  // namespace gpuslice::diagnose
