#include "report/pending/scheduler_message.h"

#include <array>

#include "api/compat/gpushare.h"
#include "api/resource_names.h"
#include "api/resources.h"
#include "base/text.h"
#include "model/quoted.h"

namespace gpuslice::report {
namespace {

// One reason of "0/5 nodes are available: 2 REASON, 3 REASON".
struct CountedReason {
  std::int64_t nodes = 0;
  std::string text;
};

std::vector<CountedReason> ReasonsIn(const std::string& gist) {
  constexpr std::string_view kStart = "available: ";
  const std::size_t start = gist.find(kStart);
  std::vector<CountedReason> reasons;
  for (const std::string& part :
       Split(start == std::string::npos ? gist : gist.substr(start + kStart.size()), ',')) {
    const std::size_t space = part.find(' ');
    const auto nodes = ParseInteger(part.substr(0, space));
    if (nodes && space != std::string::npos) {
      reasons.push_back(
          {.nodes = std::clamp<std::int64_t>(*nodes, 0, 1'000'000), .text = part.substr(space + 1)});
    }
  }
  return reasons;
}

// "KEY=VALUE" from "... taint {KEY: VALUE}", or "".
std::string TaintIn(const std::string& text) {
  const std::size_t open = text.find('{');
  if (open == std::string::npos) return "";
  return Join(Split(text.substr(open + 1, text.find('}', open) - open - 1), ':'), "=");
}

std::string ResourceIn(const std::string& text) {
  constexpr std::string_view kStart = "Insufficient ";
  if (text == "Too many pods") return "pods";
  return text.starts_with(kStart) ? text.substr(kStart.size(), text.find(' ', kStart.size()) - kStart.size())
                                  : "";
}

std::optional<Barrier> BarrierIn(const std::string& text) {
  if (!text.starts_with("node(s) ")) return std::nullopt;
  if (text.contains("were unschedulable")) return Barrier{.reason = Reason::kNodeCordoned};
  if (text.contains(" taint")) return Barrier{.reason = Reason::kTaint, .detail = TaintIn(text)};
  if (text.contains("Pod's node affinity") || text.contains("[NodeAffinity]"))
    return Barrier{.reason = Reason::kNodeSelector};
  return std::nullopt;
}

struct Suspect {
  std::int64_t nodes = 0;
  Obstacles obstacles;
};

// A reason that is given for more nodes than have no cards applies to some node with cards.
std::optional<Obstacles> Likeliest(std::vector<Suspect> suspects, std::int64_t cardless_nodes) {
  const auto certain =
      std::ranges::find_if(suspects, [&](const Suspect& it) { return it.nodes > cardless_nodes; });
  if (certain != suspects.end()) return certain->obstacles;
  const auto is_of_control_plane = [](const Suspect& it) {
    return it.obstacles.barrier && it.obstacles.barrier->detail.starts_with("node-role.kubernetes.io/");
  };
  if (suspects.size() > 1) std::erase_if(suspects, is_of_control_plane);
  return suspects.size() == 1 ? std::optional(suspects.front().obstacles) : std::nullopt;
}

}  // namespace

bool NamesOtherRule(const std::string& message) {
  constexpr std::array kRules = {"pod affinity",  "anti-affinity", "topology spread", "free ports", "volume",
                                 "resourceclaim", "pod group",     "podgroup",        "gang"};
  const std::string gist = Lowercase(Gist(message));
  return std::ranges::any_of(kRules, [&](const char* rule) { return gist.contains(rule); });
}

bool BlamesOnlyClaims(const std::string& message) {
  const auto is_other_rule = [](const CountedReason& it) {
    const std::string resource = ResourceIn(it.text);
    return it.text.starts_with("node(s) ") ? !BarrierIn(it.text)
                                           : !resource.empty() && resource != "cpu" && resource != "memory";
  };
  return message.contains(kCannotAllocateWords) &&
         std::ranges::none_of(ReasonsIn(Gist(message)), is_other_rule);
}

SchedulerMessage::SchedulerMessage(const Pod& pod, const Ledger& ledger) : pod_(pod) {
  const std::string gist = Gist(pod.condition.message);
  std::vector<Suspect> suspects;
  std::int64_t barred = 0;
  for (const auto& [nodes, text] : ReasonsIn(gist)) {
    const std::string resource = ResourceIn(text);
    if (auto barrier = BarrierIn(text)) {
      barred += nodes;
      names_cordon_ = names_cordon_ || barrier->reason == Reason::kNodeCordoned;
      if (barrier->reason != Reason::kNodeCordoned)
        suspects.push_back({.nodes = nodes, .obstacles = {.barrier = std::move(barrier)}});
    } else if (resource == "cpu" || resource == "memory") {
      names_host_ = true;
    } else if (IsAmount(resource)) {
      names_amount_ = true;
    } else if (resource == gpushare::kCount || (!resource.empty() && !IsGpuResource(resource))) {
      suspects.push_back({.nodes = nodes, .obstacles = {.shortage = Shortage{.resource = resource}}});
    }
  }
  bars_all_ = barred > 0 && std::cmp_greater_equal(barred, ledger.NodeCount());
  if (suspects.empty()) return;
  // Those that leave a node nearer to taking the pod come first.
  std::ranges::stable_sort(suspects, {}, [](const Suspect& it) {
    const std::optional<Barrier>& barrier = it.obstacles.barrier;
    return std::pair(barrier.has_value(), barrier && barrier->reason == Reason::kNodeSelector);
  });
  std::int64_t cardless = 0;
  for (const auto& [node_class, nodes] : ledger.snapshot().NodeClasses())
    cardless += node_class->cards.empty() ? nodes : 0;
  likeliest_ =
      Likeliest(std::move(suspects), cardless).value_or(Obstacles{.barrier = Barrier{.detail = gist}});
  if (NamesOtherRule(gist)) likeliest_.barrier.reset();
}

Obstacles SchedulerMessage::ObstaclesOn(const NodeInfo& info, bool cards_would_do,
                                        std::optional<bool> was_offered) const {
  if (was_offered == true) return {};
  if (names_cordon_ && info.node.cordoned) return {.barrier = Barrier{.reason = Reason::kNodeCordoned}};
  if (auto shortage = names_host_ ? HostShortageOn(info, pod_) : std::nullopt)
    return {.shortage = std::move(shortage)};
  // Else the state of its cards may be why kube-scheduler passed it over.
  const bool met_obstacle =
      cards_would_do || bars_all_ || (was_offered == false && !names_amount_ && IsServing(info.node));
  return met_obstacle ? likeliest_ : Obstacles();
}

}  // namespace gpuslice::report
