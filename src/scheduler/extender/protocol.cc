#include "scheduler/extender/protocol.h"

#include <fmt/format.h>

#include <ranges>

#include "api/pod.h"
#include "kube/watcher.h"

namespace gpuslice::scheduler {
namespace {

constexpr std::size_t kNameSize = 40;  // A guess, by which room is reserved.

constexpr std::size_t kMostNodes = 100'000;
constexpr std::size_t kMostVictims = 1000;                 // On one node.
constexpr std::size_t kLongestName = 253;                  // Kubernetes' own.
constexpr std::size_t kLargestPod = std::size_t{8} << 20;  // The API server takes none over 3 MiB.

// Replies name thousands of nodes, so they are written as text. This comes before each item or member.
void Separate(std::string& json) {
  if (json.back() != '[' && json.back() != '{') json += ',';
}

void AppendPassed(std::string& json, const ExtenderArgs& args, const FilterResult& result) {
  json += args.node_objects ? R"("NodeNames":null,"Nodes":{"metadata":{},"items":[)"
                            : R"("Nodes":null,"NodeNames":[)";
  for (const std::size_t node : result.passed) {
    Separate(json);
    if (args.node_objects) {
      json += ToText((*args.node_objects)[node]);
    } else {
      AppendQuoted(json, args.nodes[node]);
    }
  }
  json += args.node_objects ? "]}" : "]";
}

void AppendRejected(std::string& json, const ExtenderArgs& args, const FilterResult& result,
                    std::optional<std::size_t> except) {
  std::vector<std::string> values(result.rejections.size(), ":");
  std::vector<const std::string*> by_node(args.nodes.size());
  for (const auto& [value, rejection] : std::views::zip(values, result.rejections)) {
    AppendQuoted(value, Describe(rejection.refusal));
    for (const std::size_t node : rejection.nodes) by_node[node] = &value;
  }
  if (except) by_node[*except] = nullptr;
  for (const auto& [node, value] : std::views::zip(args.nodes, by_node)) {
    if (value == nullptr) continue;
    Separate(json);
    AppendQuoted(json, node);
    json += *value;
  }
}

Result<Pod> ReadAskedPod(const Json& pod, std::string_view example) {
  if (!At(pod, "spec").is_object()) {
    return InvalidError("the request has no pod",
                        fmt::format("send {{\"Pod\": {{...}}, {}}}, as kube-scheduler does", example));
  }
  if (ToText(pod).size() > kLargestPod)
    return TooLargeError("the pod is larger than the limit of 8 MiB", "send a real one");
  return ReadPod(pod);
}

Ledger::Revision RevisionOf(const Json& object) {
  return kube::ToRevision(TextOf(At(object, "metadata", "resourceVersion")));
}

std::string Text(const Json& document, std::string_view key) {
  return std::string(TextOf(AtAnyCase(document, key)));
}

}  // namespace

Result<ExtenderArgs> ReadExtenderArgs(const Json& document) {
  const Json& pod = AtAnyCase(document, "Pod");
  Result<Pod> asked = ReadAskedPod(pod, R"("NodeNames": [...])");
  if (!asked) return std::unexpected(asked.error());
  const Json& names = AtAnyCase(document, "NodeNames");
  const Json& list = AtAnyCase(document, "Nodes");
  if (ItemsOf(names).size() + ItemsOf(AtAnyCase(list, "items")).size() > kMostNodes)
    return TooLargeError("the request has more than the limit of 100,000 nodes", "send fewer");
  ExtenderArgs args;
  args.pod = std::move(*asked);
  args.revision = RevisionOf(pod);
  args.nominated_node = TextOf(At(pod, "status", "nominatedNodeName"));
  if (names.is_array()) {
    for (const Json& name : ItemsOf(names)) args.nodes.emplace_back(TextOf(name));
  } else if (list.is_object()) {
    args.node_objects = ItemsOf(AtAnyCase(list, "items"));
    for (const Json& node : *args.node_objects) {
      args.nodes.push_back(TextOf(At(node, "metadata", "name")));
    }
  } else {
    return InvalidError("the request has no nodes", "send a list of NodeNames, or Nodes with its items");
  }
  if (std::ranges::any_of(args.nodes,
                          [](std::string_view name) { return name.empty() || name.size() > kLongestName; })) {
    return InvalidError("a node in the request has no name, or one of over 253 characters",
                        "give each its own");
  }
  return args;
}

Result<PreemptArgs> ReadPreemptArgs(const Json& document) {
  const Json& pod = AtAnyCase(document, "Pod");
  Result<Pod> asked = ReadAskedPod(pod, R"("NodeNameToMetaVictims": {...})");
  if (!asked) return std::unexpected(asked.error());
  // With nodeCacheCapable off, the victims are whole pods.
  const Json& by_uid = AtAnyCase(document, "NodeNameToMetaVictims");
  const Json& nodes = by_uid.is_object() ? by_uid : AtAnyCase(document, "NodeNameToVictims");
  if (!nodes.is_object())
    return InvalidError("the request has no victims", "send NodeNameToMetaVictims or NodeNameToVictims");
  if (MembersOf(nodes).size() > kMostNodes)
    return TooLargeError("the request has more than the limit of 100,000 nodes", "send fewer");
  PreemptArgs args{.pod = std::move(*asked), .revision = RevisionOf(pod)};
  for (const auto& node : MembersOf(nodes)) {
    const std::span<const Json> victims = ItemsOf(AtAnyCase(node.value(), "Pods"));
    if (victims.size() > kMostVictims)
      return TooLargeError("a node in the request has more than the limit of 1,000 victims", "send fewer");
    if (victims.empty()) continue;  // kube-scheduler takes such a node in the reply for an error.
    Candidate& candidate = args.candidates.emplace_back(node.key());
    candidate.budget_violations = IntegerOf(AtAnyCase(node.value(), "NumPDBViolations")).value_or(0);
    for (const Json& victim : victims) {
      candidate.victims.push_back(by_uid.is_object() ? Text(victim, "UID")
                                                     : TextAt(victim, "metadata", "uid"));
    }
  }
  return args;
}

Result<BindOrder> ReadBindOrder(const Json& document) {
  BindOrder order{.pod = {.ns = Text(document, "PodNamespace"),
                          .name = Text(document, "PodName"),
                          .uid = Text(document, "PodUID")},
                  .node = Text(document, "Node")};
  if (order.pod.ns.empty() || order.pod.name.empty() || order.node.empty()) {
    return InvalidError("the request has no pod or no node", "send PodName, PodNamespace, PodUID and Node");
  }
  if (std::max({order.pod.ns.size(), order.pod.name.size(), order.pod.uid.size(), order.node.size()}) >
      kLongestName)
    return InvalidError("a name in the request has over 253 characters", "send the real one");
  return order;
}

std::string WriteFilterResult(const ExtenderArgs& args, const FilterResult& result) {
  // kube-scheduler keeps a nominated node's CPU and memory from less important pods. It ends the nomination
  // after an error, but not after a refusal if the preempt verb then turns down its other candidates.
  if (result.against_nomination) {
    return WriteFilterError(fmt::format("the pod gives up its nominated node {}, and will be tried again: {}",
                                        args.nominated_node, Describe(*result.against_nomination)));
  }
  std::size_t size = kNameSize * args.nodes.size();
  for (const Rejection& rejection : result.rejections)
    size += 2 * rejection.nodes.size() * (kNameSize + Describe(rejection.refusal).size());
  std::string json = "{";
  json.reserve(size);
  AppendPassed(json, args, result);
  // A node in both maps counts as unresolvable, and clients that know only the first still get every reason.
  // kube-scheduler's preemption can find no victim on a node that passed its own filters. On a resolvable one
  // it reports that as an error, worded anew each time, and its own rewrite of the pod's status requeues the
  // pod. The nominated node stays resolvable, or kube-scheduler would stop keeping its CPU and memory.
  json += R"(,"FailedNodes":{)";
  AppendRejected(json, args, result, std::nullopt);
  json += R"(},"FailedAndUnresolvableNodes":{)";
  AppendRejected(json, args, result, result.nominated);
  json += R"(},"Error":""})";
  return json;
}

std::string WriteFilterError(const std::string& error) {
  return ToText(JsonObject{{"Nodes", nullptr},
                           {"NodeNames", nullptr},
                           {"FailedNodes", JsonObject()},
                           {"FailedAndUnresolvableNodes", JsonObject()},
                           {"Error", error}});
}

std::string WriteScores(std::span<const std::string_view> nodes, std::span<const int> scores) {
  std::string json = "[";
  json.reserve(2 * kNameSize * nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Separate(json);
    json += R"({"Host":)";
    AppendQuoted(json, nodes[i]);
    json += R"(,"Score":)";
    json += std::to_string(scores[i]);
    json += '}';
  }
  json += ']';
  return json;
}

std::string WriteCandidates(std::span<const Candidate> candidates, std::span<const std::size_t> kept,
                            const std::string& error) {
  JsonObject nodes;
  for (const std::size_t position : kept) {
    const Candidate& candidate = candidates[position];
    JsonArray victims;
    for (const std::string& uid : candidate.victims) victims.push_back(JsonObject{{"UID", uid}});
    nodes[candidate.node] =
        JsonObject{{"Pods", std::move(victims)}, {"NumPDBViolations", candidate.budget_violations}};
  }
  return ToText(JsonObject{{"NodeNameToMetaVictims", std::move(nodes)}, {"Error", error}});
}

std::string WriteBindOutcome(const Result<>& outcome) {
  return ToText(JsonObject{{"Error", ErrorText(outcome)}});
}

}  // namespace gpuslice::scheduler
