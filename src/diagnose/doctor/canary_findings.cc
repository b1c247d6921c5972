#include "diagnose/doctor/canary_findings.h"

#include <fmt/format.h>

#include "api/canary_report.h"
#include "base/text.h"
#include "diagnose/explain/start_failure.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {
namespace {

constexpr const char* kRuntimeAssertion = "it started under the runtime that GPU pods use";
constexpr const char* kCardAssertion = "it sees its card and no other";
constexpr const char* kLimitAssertion = "the limiter refused an allocation past its share";

class CanaryJudge {
 public:
  CanaryJudge(const DoctorContext& context, const Json& pod, const Holding& holding, Check& check)
      : context_(context),
        pod_(pod),
        holding_(holding),
        check_(check),
        agent_(AgentPodOn(context.cluster, node_)) {}

  void Run() {
    JudgeRuntime();
    const auto report = ReadCanaryReport(TextAt(TerminationOf(pod_), "message"));
    const Node* node = context_.cluster.ledger.FindNode(node_);
    if (report && node->has_agent) {
      IsSimulated() ? NotChecked(kCardAssertion, "the cards are simulated") : JudgeCards(*report);
      JudgeLimit(*report);
      return;
    }
    const char* why = node->has_agent
                          ? "its image has no gpuslice-agent that can check; give gpuslice's current "
                            "image with --canary-image"
                          : "gpushare's own plugin serves the node";
    NotChecked(kCardAssertion, why);
    NotChecked(kLimitAssertion, why);
  }

 private:
  void Checked(std::string_view claim, std::string_view how) {
    check_.details.push_back(fmt::format("checked that {}: {}", claim, how));
  }
  void NotChecked(std::string_view claim, std::string_view why) {
    check_.details.push_back(fmt::format("could not check that {}: {}", claim, why));
  }
  void Fail(std::string problem, std::string fix) {
    check_.Fail("pod " + NameOf(pod_), std::move(problem), std::move(fix));
  }

  [[nodiscard]] bool IsSimulated() const { return !FlagIn(At(pod_, "spec"), "--simulate").empty(); }

  void JudgeRuntime() {
    const std::string own = TextAt(pod_, "spec", "runtimeClassName");
    const std::string used = own.empty() ? "the node's default runtime" : "the RuntimeClass " + own;
    if (agent_ == nullptr && own.empty()) {
      NotChecked(kRuntimeAssertion, "it used " + used +
                                        "; if GPU pods name a RuntimeClass, give it with "
                                        "--canary-runtime-class");
    } else if (agent_ != nullptr && TextAt(*agent_, "spec", "runtimeClassName") != own) {
      NotChecked(kRuntimeAssertion, "it used " + used + ", and the agent uses another");
    } else {
      Checked(kRuntimeAssertion, used);
    }
  }

  // For a container that started, but that the runtime gave no card.
  [[nodiscard]] std::string FixForNoCard() const {
    const std::string strategy =
        agent_ != nullptr ? FlagIn(At(*agent_, "spec"), "--device-list-strategy") : "";
    const auto change_to = [&](const std::string& other) {
      return ChangeAgent(context_.cluster, node_, "agent.deviceListStrategy=" + other,
                         "--device-list-strategy=" + other);
    };
    if (strategy == "device-nodes")
      return "set the chart's value driverRoot to the folder with the driver's lib64";
    if (strategy.starts_with("cdi-"))
      return "turn CDI on in the container runtime, or else " + change_to("envvar");
    const char* first =
        TextAt(pod_, "spec", "runtimeClassName").empty()
            ? "set the chart's value runtimeClassName=nvidia, unless NVIDIA's runtime is the node's default; "
            : "";
    return fmt::format("{}if the runtime's config.toml does not accept this way of naming cards, {}", first,
                       change_to(strategy == "volume-mounts" ? "envvar" : "volume-mounts"));
  }

  void JudgeCards(CanaryReport report) {
    const Card& card = holding_.card;
    // Under WSL a container has no such device nodes.
    const bool has_node = report.minors.empty() || std::erase(report.minors, card.minor) > 0;
    const bool is_listed = std::erase(report.uuids, card.id) > 0;
    std::vector<std::string> others = report.uuids;
    for (const std::int64_t minor : report.minors) others.push_back(fmt::format("/dev/nvidia{}", minor));
    if (!has_node || !is_listed) {
      Fail(fmt::format("it started on {} without its card {}{}", node_, card.id,
                       report.nvml_error.empty() ? "" : ": " + report.nvml_error),
           FixForNoCard());
    } else if (!others.empty()) {
      Fail(fmt::format("on {} it also sees cards that it was not given: {}", node_, FirstFew(others, 3)),
           "look for an admission webhook, an OCI hook or a base runtime spec that sets "
           "NVIDIA_VISIBLE_DEVICES or adds devices to containers");
    } else {
      Checked(kCardAssertion, card.id);
    }
  }

  void JudgeLimit(const CanaryReport& report) {
    using enum CanaryReport::Limit;
    const std::string share = ToString(holding_.share);
    switch (report.limit) {
      case kRefused:
        Checked(kLimitAssertion, share + (IsSimulated() ? ", on the simulated driver" : ""));
        break;
      case kNotGiven:
        NotChecked(kLimitAssertion, "the memory limit is off for it");
        break;
      case kObserved:
        NotChecked(kLimitAssertion, "the memory limit is only observed for it");
        break;
      case kUntried:
        NotChecked(kLimitAssertion, "the limiter is loaded, but CUDA is not usable: " + report.limit_error);
        break;
      case kCudaFailed:
        NotChecked(kLimitAssertion, "CUDA failed first");
        check_.Warn("pod " + NameOf(pod_),
                    fmt::format("CUDA does not work in it on {}: {}", node_, report.limit_error),
                    "run a CUDA program on the node itself, and mend the driver if that fails too");
        break;
      case kNotLoaded:
        Fail(fmt::format("the limiter was not loaded into it on {}, so pods there can use more than their "
                         "shares",
                         node_),
             "let containers read the agent's state folder, for example by the SELinux label "
             "container_file_t, and let nothing else be mounted on /etc/ld.so.preload");
        break;
      case kAllowed:
        Fail(fmt::format("on {} it got more GPU memory than its share of {}", node_, share),
             "run gpuslice-check-gpu on the node, which shows what the limiter misses");
        break;
    }
  }

  const DoctorContext& context_;
  const Json& pod_;
  const Holding& holding_;
  Check& check_;
  const std::string node_ = TextAt(pod_, "spec", "nodeName");
  const Json* const agent_;
};

}  // namespace

void JudgeCanaryReport(const DoctorContext& context, const Json& pod, const Holding& holding, Check& check) {
  CanaryJudge(context, pod, holding, check).Run();
}

}  // namespace gpuslice::diagnose
