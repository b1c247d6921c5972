#include "scheduler/controllers/scheduler_lease.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "base/json.h"
#include "base/text.h"

namespace gpuslice::scheduler {
namespace {

constexpr Duration kLeaseReadInterval = std::chrono::seconds(2);
constexpr Duration kLeaseReadingLife = std::chrono::seconds(5);

std::string LeasePath(const kube::Ref& lease) {
  if (lease.name.empty()) return "";
  return fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}", UrlEncode(lease.ns),
                     UrlEncode(lease.name));
}

// kube-scheduler names itself HOSTNAME_UUID, and has our host name: it is in our pod, or on our node's
// network.
bool IsOnThisHost(std::string_view holder) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return holder.starts_with(std::string(name.data()) + "_");
}

}  // namespace

SchedulerLease::SchedulerLease(const kube::Ref& lease, kube::Client& client)
    : path_(LeasePath(lease)), client_(client) {}

bool SchedulerLease::IsHeldHere() {
  if (path_.empty()) return true;
  const Time now = Clock::now();
  if (now >= next_read_) {
    next_read_ = now + kLeaseReadInterval;
    client_.Send({.path = path_, .timeout = kLeaseReadInterval}, [this, now](const kube::Reply& reply) {
      // A kube-scheduler that elects no leader has no Lease.
      if (!reply && reply.error().status != 404) {
        trouble_.Report(
            "cannot read kube-scheduler's Lease, so this instance neither evicts for ResourceClaims nor asks "
            "for nodes: " +
            kube::Describe(reply.error()));
        return;
      }
      trouble_.Clear();
      const bool is_held =
          !reply || IsOnThisHost(TextAt(ParseJson(*reply).value_or(nullptr), "spec", "holderIdentity"));
      held_until_ = is_held ? now + kLeaseReadingLife : now;
    });
  }
  return now < held_until_.load();
}

}  // namespace gpuslice::scheduler
