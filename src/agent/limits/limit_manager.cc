#include "agent/limits/limit_manager.h"

#include <fmt/format.h>

#include <fstream>
#include <ranges>

#include "base/programs.h"
#include "base/socket_file.h"
#include "base/text.h"
#include "kube/events.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

std::string RoundedUp(std::uint64_t bytes) {
  return ToString(MiB(UnitsToHold(Bytes(static_cast<std::int64_t>(bytes)), MemoryUnit::kMiB)));
}

std::string WhoHas(const CardUsage& card) {
  return (card.is_claim ? "Claim " : "Container ") + card.container;
}

const char* WhereItAsks(const CardUsage& card) {
  return card.is_claim ? "its capacity.requests" : "its resources.limits";
}

bool IsWholeCard(const CardUsage& card, const Node& node) {
  return IsUnlimitedWholeCard(card.is_enforced, card.card, card.share, node);
}

}  // namespace

LimitManager::LimitManager(const LimitOptions& options, bool has_reserve, const OperatorChoices& choices,
                           const NodeState& state, kube::Client& client)
    : options_(options),
      has_reserve_(has_reserve),
      state_(state),
      choices_(choices),
      client_(client),
      folder_(options.folder) {}

Result<> LimitManager::Admit(const Tenant& tenant, const ContainerSpec& spec, Delivery& delivery) {
  const Pod& pod = *tenant.pod;
  const ContainerRequest& container = tenant.request;
  Enforcement mode = choices_.MemoryMode(pod.ns, container);
  const Enforcement compute_mode = choices_.ComputeMode(pod.ns, container);
  // The programs of one that names the library would otherwise all complain that it is missing.
  if (!NeedsLimiter(mode, compute_mode) && !spec.limiter.names_library) return {};
  mode = std::max(mode, Enforcement::kObserve);
  const ContainerLimits limits = LimitsOf(tenant, state_.node(), mode, has_reserve_, options_);
  if (const std::string flaw = spec.limiter.Flaw(); !flaw.empty()) {
    const bool must_be_held = limits.mode == Enforcement::kEnforce ||
                              (compute_mode == Enforcement::kEnforce && !limits.has_whole_cards);
    return must_be_held ? FailedError(AboutContainer(container.name, flaw)) : Result<>();
  }
  const Result<> confined =
      Confine(options_, tenant.folder_uid, tenant.folder_name, spec, limits.limits, delivery);
  folder_.CheckSoon();
  return confined;
}

Flaw LimitManager::WhyFolderIsUnusable() const {
  const Flaw why = folder_.WhyUnusable();
  return why.empty() || choices_.IsLimiterUsed() || HasOnDemandCard(state_.node()) ? why : Flaw();
}

void LimitManager::Tick() {
  if (Clock::now() < next_round_) return;
  next_round_ = Clock::now() + 1s;
  // A pod is granted before it has files, so in this order none is taken for gone that has only just come.
  const std::vector<std::string> confined = ConfinedPods(options_.folder);
  if (confined.empty()) return;
  known_.Refresh();
  const NodeState::Snapshot& known = *known_;
  std::vector<BypassWatch::Suspect> suspects;
  for (const std::string& uid : confined) {
    if (const auto claim = known.claims.find(uid); claim != known.claims.end()) {
      if (const std::optional<ClaimUser> user = FirstUserOf(claim->second.claim, known.pods))
        CheckUse(user->pod->pod, UsageOf(options_.folder, TenantsOf(claim->second, *user)), suspects);
    } else if (const auto seen = known.pods.find(uid); seen != known.pods.end()) {
      CheckUse(seen->second.pod, UsageOf(options_.folder, uid), suspects);
    } else if (const auto grant = known.grants.find(uid);
               grant == known.grants.end() || !ShowsNewPod(grant->second)) {
      RemoveFilesOf(options_, uid);
    }
  }
  ReportBypasses(suspects);
}

void LimitManager::CheckUse(const Pod& pod, const std::vector<CardUsage>& cards,
                            std::vector<BypassWatch::Suspect>& suspects) {
  for (const CardUsage& card : cards) {
    ReportUse(pod, card);
    if (BypassWatch::IsSuspect(pod, card) && !IsWholeCard(card, state_.node()))
      suspects.push_back({.pod = &pod, .card = card});
  }
}

void LimitManager::ReportUse(const Pod& pod, const CardUsage& card) {
  if (card.usage.refusals > 0) {
    Report(pod, card, "GPUMemoryRefused",
           fmt::format("{} was refused {} more of GPU memory, because its share of {} is {}; "
                       "ask for more in {}, or make the program use less",
                       WhoHas(card), RoundedUp(card.usage.first_refused), card.card, ToString(card.share),
                       WhereItAsks(card)));
  }
  if (std::cmp_greater(card.usage.peak, card.largest_share.count()) && !IsWholeCard(card, state_.node())) {
    Report(pod, card, "GPUMemoryOverShare",
           fmt::format("{} used {} of {}, which is over its share of {}, {}; ask for more in {}",
                       WhoHas(card), RoundedUp(card.usage.peak), card.card, ToString(card.largest_share),
                       card.is_enforced ? "through memory that cannot be refused, such as a kernel's stack"
                                        : "because the limit is only observed",
                       WhereItAsks(card)));
  }
}

void LimitManager::ReportBypasses(const std::vector<BypassWatch::Suspect>& suspects) {
  const std::vector<Bytes> appeared =
      bypasses_.Take(suspects, suspects.empty() ? Readings() : TakeReadings(state_, options_.folder));
  for (const auto& [suspect, size] : std::views::zip(suspects, appeared)) {
    if (size == Bytes()) continue;
    const CardUsage& card = suspect.card;
    Report(*suspect.pod, card, "GPUMemoryLimitNotLoaded",
           fmt::format(
               "{} seems to use {} without the memory limit: no program in it has used CUDA "
               "through the limiter, and {} have appeared on the card that no limiter accounts for. If it "
               "does use the GPU, {}",
               WhoHas(card), card.card, ToString(size),
               card.loading == Loading::kByVariable
                   ? "keep LD_PRELOAD in its programs' environment, or remove its mount of /etc/ld.so.preload"
                   : "use programs that are dynamically linked against glibc, and run kubectl gpuslice "
                     "doctor --canary"));
  }
}

// A file beside the ledger, where the container cannot reach, keeps it to one event for each container and
// reason.
void LimitManager::Report(const Pod& pod, const CardUsage& card, const std::string& reason,
                          const std::string& message) {
  const std::string marker = card.folder / reason;
  if (IdentifyFile(marker)) return;
  const kube::Event event{.kind = "Pod",
                          .object = kube::RefTo(pod),
                          .reason = reason,
                          .message = message,
                          .component = kAgentProgram};
  if (const Result<> posted = kube::PostEvent(client_, event); !posted) {
    trouble_.Report(posted.error().Text());
    return;
  }
  trouble_.Clear();
  std::ofstream(marker) << message << '\n';
  log::Info(FullName(pod) + ": " + message);
}

}  // namespace gpuslice::agent
