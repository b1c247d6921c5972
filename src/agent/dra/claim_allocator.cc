#include "agent/dra/claim_allocator.h"

#include <fmt/format.h>

#include "agent/dra/cdi_spec.h"
#include "agent/grants/granting.h"
#include "api/dra/claim.h"
#include "api/dra/names.h"
#include "base/programs.h"
#include "base/text.h"
#include "model/quoted.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kClaimReadTimeout = 10s;
// The kubelet gives a call 45 s. After an error it may not ask again for a minute, so it is worth a wait.
constexpr Duration kPatienceForWatch = 20s;
// The watch may be about to show that a pod has gone.
constexpr Duration kPatienceForRoom = 2s;
constexpr Duration kClaimPoll = 20ms;
constexpr Duration kClaimAuditInterval = 1min;

// One delivery serves all the containers, so it must suit the most demanding of them.
ContainerSpec SpecFor(const ClaimUser& user, const Tenant& tenant) {
  std::optional<ContainerSpec> merged;
  for (const PodClaim::User& container : user.entry->users) {
    if (!tenant.claim_request.empty() && container.request != tenant.claim_request) continue;
    const ContainerSpec& spec = user.pod->containers.at(container.container);
    const bool is_privileged = spec.is_privileged || (merged && merged->is_privileged);
    if (!merged || spec.limiter.needs_variable || spec.limiter.folder != kUsualLimiterFolder) merged = spec;
    merged->is_privileged = is_privileged;
  }
  return merged.value_or(ContainerSpec());
}

Flaw FlawOfClaimUse(const ClaimUser& user, const ClaimGrants& prepared) {
  std::vector<const PodClaim*> others;
  for (const auto& [uid, grant] : prepared) {
    if (const PodClaim* entry = EntryFor(grant.claim, user.pod->pod)) others.push_back(entry);
  }
  return FlawOfUsers(*user.entry, user.pod->pod, others);
}

}  // namespace

Result<std::vector<PreparedDevice>> ClaimAllocator::Prepare(const kube::Ref& claim) {
  const Result<Claim> fetched = Fetch(claim);
  if (!fetched) return std::unexpected(fetched.error());
  const Time deadline = Clock::now() + kPatienceForWatch;
  NodeState::Snapshot known = state_.Take();
  while (!FirstUserOf(claim, known.pods) && Clock::now() < deadline) {
    Sleep({}, kClaimPoll);
    known = state_.Take();
  }
  const std::optional<ClaimUser> user = FirstUserOf(claim, known.pods);
  if (!user) return UnavailableError("the API server shows no pod on this node that uses the claim");
  Result<std::vector<PreparedDevice>> devices =
      Grant(*fetched, *user).and_then([&](const ClaimGrant& grant) { return Deliver(grant, *user); });
  if (devices) {
    WarnOfOptions(*user);
  } else {
    log::Warn(
        fmt::format("did not prepare the claim {}/{}: {}", claim.ns, claim.name, devices.error().Text()));
    Tell(*user, "GPUClaimWaiting", devices.error().Text());
  }
  return devices;
}

Result<> ClaimAllocator::Unprepare(const kube::Ref& claim) {
  const std::scoped_lock lock(files_);
  return store_.Remove(claim.uid).transform(
      [&] { state_.ChangeClaims([&](ClaimGrants& claims) { claims.erase(claim.uid); }); });
}

void ClaimAllocator::Audit() {
  if (Clock::now() < next_audit_ || !state_.KnowsPods()) return;
  next_audit_ = Clock::now() + kClaimAuditInterval;
  const NodeState::Snapshot known = state_.Take();
  for (const auto& [uid, grant] : known.claims) {
    if (FirstUserOf(grant.claim, known.pods)) continue;
    const Result<Claim> claim = Fetch(grant.claim);
    if (claim || claim.error().code != Error::Code::kNotFound || FirstUserOf(grant.claim, state_.Take().pods))
      continue;
    if (const Result<> removed = Unprepare(grant.claim); !removed) log::Warn(removed.error().Text());
  }
}

Result<Claim> ClaimAllocator::Fetch(const kube::Ref& claim) {
  const kube::Reply reply = client_.Do(kube::GetResourceClaim(claim.ns, claim.name, kClaimReadTimeout));
  if (!reply) return std::unexpected(kube::ErrorOf(reply.error()).Within("cannot read the claim: "));
  Claim read = dra::ReadClaim(ParseJson(*reply).value_or(nullptr));
  if (read.uid != claim.uid || read.node != state_.node().name) {
    return NotFoundError("the claim is no longer allocated on this node",
                         "delete the pod to have it placed again");
  }
  return read;
}

Result<ClaimGrant> ClaimAllocator::Grant(const Claim& claim, const ClaimUser& user) {
  const Flaw flaw = claim.flaw.Or(FlawOfClaimUse(user, state_.Take().claims));
  if (!flaw.empty()) return InvalidError(flaw.advice().cause, flaw.advice().remedy);
  ClaimGrant grant{.claim = kube::RefTo(claim),
                   .allocation = claim.allocation,
                   .is_divided = DividesClaim(*user.entry, claim.allocation)};
  Flaw no_room;
  const auto take_room = [&] {
    NodeState::Snapshot known = state_.Take();
    const auto earlier = known.claims.extract(claim.uid);
    const Node node = state_.NodeNow();
    // A claim that has its grant keeps it, as after a reboot, whatever has been booked since.
    if (earlier && earlier.mapped() == grant) {
      grant = earlier.mapped();
      no_room = WhyCardsAreUnusable(grant, node);
    } else {
      no_room = WhyNoRoomForClaim(grant, node, known.pods, known.grants, std::move(known.claims));
    }
    if (no_room.empty()) state_.ChangeClaims([&](ClaimGrants& claims) { claims[claim.uid] = grant; });
  };
  std::optional<std::uint64_t> judged;  // The state's generation.
  for (const Time started = Clock::now();; Sleep({}, kClaimPoll)) {
    const std::uint64_t generation = state_.Generation();
    if (generation == judged && Clock::now() - started < kPatienceForRoom) continue;
    const bool has_looked = hooks_.between_admissions(take_room);
    if (has_looked) judged = generation;
    if (has_looked && no_room.empty()) return grant;
    if (Clock::now() - started < (has_looked ? kPatienceForRoom : kPatienceForWatch)) continue;
    if (!has_looked) return UnavailableError("another pod is still being admitted");
    return DoesNotFitError(fmt::format("the claim {} {} {}: {}", claim.name, kDoesNotFitWords,
                                       state_.node().name, no_room.advice().cause),
                           no_room.advice().remedy);
  }
}

// A reboot empties the CDI folder, so the file is written at every call.
Result<std::vector<PreparedDevice>> ClaimAllocator::Deliver(const ClaimGrant& grant, const ClaimUser& user) {
  const std::scoped_lock lock(files_);
  if (const Result<> stored = store_.Put(grant); !stored) return std::unexpected(stored.error());
  std::map<std::string, Delivery> by_device;
  std::vector<PreparedDevice> devices;
  for (const Tenant& tenant : TenantsOf(grant, user)) {
    const ContainerSpec spec = SpecFor(user, tenant);
    Result<Delivery> delivery = hooks_.deliver(tenant, spec);
    if (!delivery) return std::unexpected(delivery.error());
    // Unlike a device plugin's, these variables win over the container's own.
    if (spec.limiter.names_library) delivery->variables.erase(kPreloadVariable);
    const std::string name = grant.claim.uid + "-" + tenant.folder_name;
    std::vector<std::string> cdi_devices = delivery->cdi_devices;
    cdi_devices.push_back(CdiNameOf(name));
    for (const std::string& card : std::views::keys(tenant.shares)) {
      devices.push_back({.request = tenant.claim_request,
                         .device = dra::DeviceNameOf(card),
                         .cdi_devices = std::exchange(cdi_devices, {})});
      log::Info(fmt::format("claim {} of {} gets {}", tenant.request.name, FullName(*tenant.pod), card));
    }
    by_device[name] = std::move(*delivery);
  }
  return store_.PutCdiSpec(grant.claim.uid, CdiSpecOf(by_device)).transform([&] { return devices; });
}

void ClaimAllocator::Tell(const ClaimUser& user, const char* reason, const std::string& message) {
  post_event_({.kind = "Pod",
               .object = kube::RefTo(user.pod->pod),
               .reason = reason,
               .message = message,
               .component = kAgentProgram});
}

void ClaimAllocator::WarnOfOptions(const ClaimUser& user) {
  Pod pod = user.pod->pod;
  pod.request.containers.push_back(user.entry->options);
  std::vector<std::string> warnings = pod.request.warnings;
  warnings.append_range(hooks_.warnings_of(pod));
  if (!warnings.empty()) Tell(user, "GPUOptionIgnored", Join(warnings, ". "));
}

}  // namespace gpuslice::agent
