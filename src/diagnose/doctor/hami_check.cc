#include <fmt/format.h>

#include "base/text.h"
#include "base/yaml.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

constexpr const char* kMultiplyAmounts =
    "multiply nvidia.com/gpumem in your manifests by HAMi's memoryFactor";

std::string SetInChart(const DoctorContext& context, const std::string& value) {
  const std::vector<const Workload*> webhooks = context.Own("webhook");
  return webhooks.empty() ? "install the chart with its webhook and --set " + ShellWord(value)
                          : webhooks.front()->Upgrade("--set " + ShellWord(value));
}

void CheckSettings(const DoctorContext& context, const Json& map, Check& check) {
  const Json configuration = ParseYaml(TextAt(map, "data", "device-config.yaml")).value_or(nullptr);
  const auto value_of = [&](const char* setting) { return TextAt(configuration, "nvidia", setting); };
  const auto warn = [&](const char* setting, std::string_view effect, std::string fix) {
    check.Warn("configmap " + NameOf(map),
               fmt::format("HAMi's {} is {}, but {}", setting, Shorten(value_of(setting), 20), effect),
               std::move(fix));
  };
  const auto number_of = [&](const char* setting) { return std::strtod(value_of(setting).c_str(), nullptr); };
  if (number_of("memoryFactor") > 1) {
    warn("memoryFactor",
         "gpuslice reads nvidia.com/gpumem as MiB, so it gives shares that many times too small",
         kMultiplyAmounts);
  }
  if (number_of("defaultGPUNum") > 1) {
    warn("defaultGPUNum", "gpuslice gives one card to a container with no count",
         "add nvidia.com/gpu to your manifests");
  }
  for (const char* setting : {"deviceMemoryScaling", "deviceCoreScaling"}) {
    if (number_of(setting) > 1)
      warn(setting, "gpuslice never overbooks a card, so fewer pods fit", "lower the requests, or add cards");
  }
  const std::vector<const Workload*> agents = context.Own("agent");
  if (const double scaling = number_of("deviceMemoryScaling");
      scaling > 0 && scaling < 1 &&
      (agents.empty() || FlagIn(agents.front()->PodSpec(), "--reserve-memory").empty())) {
    warn("deviceMemoryScaling", "gpuslice offers the whole card",
         "set the chart's value agent.reserveMemory");
  }

  const std::vector<const Workload*> webhooks = context.Own("webhook");
  for (const auto& [setting, flag] : {std::pair("defaultMemory", "--hami-default-memory"),
                                      std::pair("defaultCores", "--hami-default-cores")}) {
    const std::int64_t amount = ParseInteger(value_of(setting)).value_or(0);
    if (amount > 0 && (webhooks.empty() || FlagIn(webhooks.front()->PodSpec(), flag).empty())) {
      warn(setting, "gpuslice has no such default",
           SetInChart(context, fmt::format("hami.{}={}", setting, amount)));
    }
  }
}

void CheckOptOuts(const std::vector<Json>& namespaces, const Json& hook, Check& check) {
  const std::vector<std::string> skipped = NamespacesSkippedBy(hook);
  for (const Json& each : namespaces) {
    const std::string name = TextAt(each, "metadata", "name");
    if (std::ranges::contains(skipped, name)) continue;
    check.Warn(
        "namespace " + name, "its label hami.io/webhook=ignore has no effect on gpuslice's webhook",
        fmt::format(
            "add it to the chart's webhook.excludeNamespaces, or kubectl label namespace {} hami.io/webhook-",
            ShellWord(name)));
  }
}

}  // namespace

Check CheckHami(const DoctorContext& context) {
  if (std::ranges::none_of(context.cluster.ledger.Nodes(), [](const Node* node) {
        return node->has_hami_plugin || node->spellings.contains(Spelling::kHami);
      }))
    return {.summary = "no node serves HAMi's resource names"};
  Check check{.summary = "no setting of HAMi's is left that gpuslice would treat differently"};
  if (const std::vector<std::string>& pods = context.cluster.undercounted_hami_pods; !pods.empty()) {
    check.Warn((pods.size() == 1 ? "pod " : "pods ") + FirstFew(pods, 3),
               "HAMi gave more memory than nvidia.com/gpumem says in MiB, so gpuslice books too little and "
               "can overfill the card",
               fmt::format("{}, and replace the pods", kMultiplyAmounts));
  }
  const auto maps = context.reader.ListWhole(
      {.resource = "configmaps", .label_selector = "app.kubernetes.io/component=hami-scheduler"},
      "HAMi's settings are not checked");
  for (const Json& map : maps.value_or({})) CheckSettings(context, map, check);
  const auto namespaces =
      context.reader.ListWhole({.resource = "namespaces", .label_selector = "hami.io/webhook=ignore"},
                               "HAMi's label on namespaces is not checked");
  const auto hooks = namespaces && !namespaces->empty()
                         ? ReadWebhooks(context.reader, "the webhook is not checked")
                         : std::vector<Json>();
  if (namespaces && hooks && !hooks->empty()) CheckOptOuts(*namespaces, At(hooks->front(), "hook"), check);
  if (check.findings.empty() && !(maps && namespaces && hooks)) return Skipped();
  return check;
}

}  // namespace gpuslice::diagnose
