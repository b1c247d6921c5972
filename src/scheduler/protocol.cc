#include "scheduler/protocol.h"

#include "dialect/pod.h"

namespace gpuslice::scheduler {
namespace {

JsonObject FilterReply(const std::string& error) {
  return {{"Nodes", nullptr},
          {"NodeNames", nullptr},
          {"FailedNodes", JsonObject()},
          {"FailedAndUnresolvableNodes", JsonObject()},
          {"Error", error}};
}

std::string Text(const Json& document, std::string_view key) {
  return std::string(TextOf(AtAnyCase(document, key)));
}

}  // namespace

Result<NodeQuestion> ReadNodeQuestion(const Json& document) {
  const Json& pod = AtAnyCase(document, "Pod");
  if (!At(pod, "spec").is_object()) {
    return std::unexpected(
        R"(the request has no pod; send {"Pod": {...}, "NodeNames": [...]}, as kube-scheduler does)");
  }
  NodeQuestion question{.pod = ReadPod(pod)};
  if (const Json& names = AtAnyCase(document, "NodeNames"); names.is_array()) {
    for (const Json& name : ItemsOf(names)) question.nodes.emplace_back(TextOf(name));
  } else if (const Json& list = AtAnyCase(document, "Nodes"); list.is_object()) {
    question.node_objects = ItemsOf(AtAnyCase(list, "items"));
    for (const Json& node : *question.node_objects) {
      question.nodes.push_back(TextAt(node, "metadata", "name"));
    }
  } else {
    return std::unexpected("the request has no nodes; send a list of NodeNames, or Nodes with its items");
  }
  if (std::ranges::contains(question.nodes, "")) {
    return std::unexpected("a node in the request has no name; give each one");
  }
  return question;
}

Result<BindOrder> ReadBindOrder(const Json& document) {
  BindOrder order{.pod = {.space = Text(document, "PodNamespace"),
                          .name = Text(document, "PodName"),
                          .uid = Text(document, "PodUID")},
                  .node = Text(document, "Node")};
  if (order.pod.space.empty() || order.pod.name.empty() || order.node.empty()) {
    return std::unexpected("the request has no pod or no node; send PodName, PodNamespace, PodUID and Node");
  }
  return order;
}

std::string WriteVerdict(const NodeQuestion& question, const Verdict& verdict) {
  JsonObject reply = FilterReply("");
  JsonArray passed;
  for (const std::size_t node : verdict.passed) {
    passed.push_back(question.node_objects ? (*question.node_objects)[node] : Json(question.nodes[node]));
  }
  if (question.node_objects) {
    JsonObject& list = reply["Nodes"].emplace_object();
    list["metadata"].emplace_object();
    list["items"] = std::move(passed);
  } else {
    reply["NodeNames"] = std::move(passed);
  }
  // A node in both maps counts as unresolvable, and clients that know only the first still get every reason.
  for (const Rejection& rejection : verdict.rejected) {
    const std::string& node = question.nodes[rejection.node];
    reply["FailedNodes"].as_object()[node] = rejection.message;
    if (!rejection.room_would_help) reply["FailedAndUnresolvableNodes"].as_object()[node] = rejection.message;
  }
  return ToText(std::move(reply));
}

std::string WriteFilterError(const std::string& error) { return ToText(FilterReply(error)); }

std::string WriteScores(std::span<const std::string> nodes, std::span<const int> scores) {
  JsonArray reply;
  for (std::size_t i = 0; i < nodes.size(); ++i) reply.push_back({{"Host", nodes[i]}, {"Score", scores[i]}});
  return ToText(std::move(reply));
}

std::string WriteBindOutcome(const Result<>& outcome) {
  return ToText(JsonObject{{"Error", outcome.error_or("")}});
}

}  // namespace gpuslice::scheduler
