#include "agent/warden.h"

#include <format>
#include <fstream>

#include "agent/program.h"
#include "agent/socket_file.h"
#include "base/text.h"
#include "dialect/options.h"
#include "kube/events.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

std::string RoundedUp(std::uint64_t bytes) {
  return ToString(MiB(UnitsToHold(Bytes(static_cast<std::int64_t>(bytes)), MemoryUnit::kMiB)));
}

void WarnIfNoMode(const std::string& whose, const std::string& value) {
  if (value.empty() || ParseEnforcement(value)) return;
  log::Warn(std::format(R"(the label {}={} of {} has no effect; set it to enforce, observe or off)",
                        kMemoryLimitKey, Shorten(value, 63), whose));
}

}  // namespace

Warden::Warden(const ConfinementOptions& options, const std::shared_ptr<kube::Login>& login,
               const NodeState& state, const NodePublisher& publisher, kube::Client& client)
    : options_(options),
      state_(state),
      publisher_(publisher),
      client_(client),
      namespaces_(login, kube::NamespacesLabelled(kMemoryLimitKey), LongWatch(), NamespaceSubscriber()) {}

Result<> Warden::Admit(const Pod& pod, const ContainerRequest& container, const Placement& located,
                       Delivery& delivery) const {
  ModeLabels labels{.node = ValueOf(publisher_.Seen().value_or(SeenNode{}).labels, kMemoryLimitKey)};
  {
    const std::scoped_lock lock(mutex_);
    labels.space = ValueOf(modes_by_namespace_, pod.space);
  }
  WarnIfNoMode("this node", labels.node);
  WarnIfNoMode("namespace " + pod.space, labels.space);
  const auto limits =
      LimitsFor(container, located, state_.node(), ModeFor(container, labels, options_), options_.context);
  return limits ? Confine(options_, pod.uid, container.name, *limits, delivery) : Result<>();
}

bool Warden::KnowsNamespaces() const { return namespaces_.WhyNotLoadedIfAllowed().empty(); }

kube::Subscriber Warden::NamespaceSubscriber() {
  using Labelled = std::pair<std::string, std::string>;
  return kube::SubscribeToAll<Labelled>(
      [](const Json& space) {
        return Labelled(TextAt(space, "metadata", "name"),
                        TextAt(space, "metadata", "labels", kMemoryLimitKey));
      },
      [this](const std::vector<Labelled>& spaces) {
        const std::scoped_lock lock(mutex_);
        modes_by_namespace_ = {spaces.begin(), spaces.end()};
      });
}

void Warden::Tick() {
  if (Clock::now() < next_round_) return;
  next_round_ = Clock::now() + 1s;
  // A pod is granted before it has files, so in this order none is taken for gone that has only just come.
  const std::vector<std::string> confined = ConfinedPods(options_.folder);
  if (confined.empty()) return;
  const NodeState::Snapshot known = state_.Take();
  for (const std::string& uid : confined) {
    const auto seen = known.pods.find(uid);
    if (seen == known.pods.end()) {
      // A grant that came from the kubelet's checkpoint can be of a pod that ended long ago.
      const auto grant = known.grants.find(uid);
      if (grant == known.grants.end() || !grant->second.pod) RemoveFilesOf(options_, uid);
      continue;
    }
    for (const CardUsage& card : UsageOf(options_.folder, uid)) {
      if (card.usage.refusals > 0) {
        Report(seen->second.pod, card, "GPUMemoryRefused",
               std::format("Container {} was refused {} more of GPU memory, because its share of {} is {}; "
                           "ask for more in its resources.limits, or make the program use less",
                           card.container, RoundedUp(card.usage.first_refused), card.card,
                           ToString(card.share)));
      }
      if (std::cmp_greater(card.usage.peak, card.share.count())) {
        Report(
            seen->second.pod, card, "GPUMemoryOverShare",
            std::format("Container {} used {} of {}, which is over its share of {}, {}; ask for more in its "
                        "resources.limits",
                        card.container, RoundedUp(card.usage.peak), card.card, ToString(card.share),
                        card.is_enforced ? "through memory that cannot be refused, such as a kernel's stack"
                                         : "because the limit is only observed"));
      }
    }
  }
}

// A file beside the ledger, where the container cannot reach, keeps it to one event for each container and
// reason.
void Warden::Report(const Pod& pod, const CardUsage& card, const std::string& reason,
                    const std::string& message) {
  const std::string marker = card.folder / reason;
  if (IdentifyFile(marker)) return;
  const kube::Event event{
      .kind = "Pod", .object = kube::RefTo(pod), .reason = reason, .message = message, .component = kProgram};
  if (const Result<> posted = kube::PostEvent(client_, event); !posted) {
    trouble_.Report(posted.error());
    return;
  }
  trouble_.Clear();
  std::ofstream(marker) << message << '\n';
  log::Info(FullName(pod) + ": " + message);
}

}  // namespace gpuslice::agent
