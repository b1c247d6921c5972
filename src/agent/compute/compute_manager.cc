#include "agent/compute/compute_manager.h"

#include <cmath>
#include <ranges>

#include "agent/limits/share_files.h"

namespace gpuslice::agent {
namespace {

constexpr Bytes kSmallestContext = MiB(64);

// A container's programs may run while its pod still shows as waiting, but an init container has ended
// once the pod runs.
bool MayBeRunning(const Pod& pod, const ContainerRequest& container) {
  return container.role != Role::kInit || pod.readiness == Readiness::kPending;
}

}  // namespace

void ComputeManager::Tick() {
  if (!state_.KnowsPods()) return;
  const Time now = Clock::now();
  const bool is_count_due = now - counted_at_ >= std::chrono::seconds(1);
  if (known_.Refresh()) {
    ListContainers();
    files_awaited_until_ = now + std::chrono::seconds(2);  // A pod is granted before it has files.
  }
  if (is_count_due || now < files_awaited_until_) UpdateTerms();
  gates_.Tick();
  if (is_count_due) Count(std::chrono::duration<double>(now - std::exchange(counted_at_, now)).count());
}

void ComputeManager::ListContainers() {
  const Node node = state_.NodeNow();
  std::map<Key, Account> before = std::exchange(accounts_, {});
  containers_.clear();
  for (const Tenant& tenant : TenantsOf(known_->pods, known_->grants, known_->claims, node)) {
    const Pod& pod = *tenant.pod;
    if (!MayBeRunning(pod, tenant.request)) continue;
    const std::string folder = FolderOf(state_folder_, tenant.folder_uid, tenant.folder_name);
    containers_.push_back({.folder = folder, .pod = &pod, .request = tenant.request});
    for (const std::string& card : std::views::keys(tenant.shares)) {
      const Key key(card, pod.uid, tenant.request.name);
      const Account fresh{.folder = folder,
                          .time = {.pod_uid = pod.uid, .container = tenant.request.name, .card = card},
                          .last_used = UnixSeconds()};
      Account& account = accounts_[key] = std::move(before.try_emplace(key, fresh).first->second);
      account.is_pod_pending = pod.readiness == Readiness::kPending;
    }
  }
}

void ComputeManager::UpdateTerms() {
  std::map<std::string, Gates::Terms> terms;
  for (const auto& [folder, pod, request] : containers_) {
    terms[folder] = {.pod = pod->uid,
                     .mode = choices_.ComputeMode(pod->ns, request),
                     .percent = request.compute,
                     .is_critical = choices_.IsCritical(pod->ns, request)};
  }
  if (terms == terms_ && Clock::now() >= files_awaited_until_) return;
  terms_ = std::move(terms);
  gates_.Set(terms_);
}

void ComputeManager::Count(double elapsed) {
  const CardFigures figures = state_.Figures();
  const auto is_same_card = [](const auto& a, const auto& b) {
    return std::get<0>(a.first) == std::get<0>(b.first);
  };
  std::vector<GpuTime> times;
  for (const auto on_card : accounts_ | std::views::chunk_by(is_same_card)) {
    const std::string& card = std::get<0>(on_card.front().first);
    std::vector<CardUser*> users;
    double contended = 0;
    const auto uncounted = figures.uncounted.find(card);
    const bool is_all_counted = uncounted != figures.uncounted.end() && uncounted->second < kSmallestContext;
    for (Account& account : std::views::values(on_card)) {
      contended = std::max(contended, BeginInterval(card, is_all_counted, account));
      users.push_back(&account.user);
    }
    const auto ratio = figures.busy.find(card);
    DivideCardTime(users, ratio != figures.busy.end() ? std::optional(ratio->second) : std::nullopt,
                   std::max(elapsed - contended, 0.0));
    for (Account& account : std::views::values(on_card)) {
      EndInterval(elapsed, account);
      times.push_back(account.time);
    }
  }
  state_.SetGpuTimes(std::move(times));
}

double ComputeManager::BeginInterval(const std::string& card, bool is_all_counted, Account& account) {
  const std::optional<Gates::Use> use = gates_.UseOf(account.folder, card);
  const std::optional<Gates::Use> last = std::exchange(account.last, use);
  account.user = {.may_have_work = account.user.may_have_work};
  if (!use) return 0;
  if (!last) {
    // It goes on from where the last agent stopped, which may have left work running.
    account.time.busy_seconds =
        std::max(account.time.busy_seconds, static_cast<double>(use->stored->busy_nanoseconds) / 1e9);
    if (use->stored->last_used != 0) account.last_used = static_cast<std::int64_t>(use->stored->last_used);
    account.user.may_have_work = UnixSeconds() - account.last_used < 60 && use->launches > 0;
  }
  account.has_limiter = account.has_limiter || HasLoadedLimiter(account.folder);
  // One that has not loaded the limiter, such as a static shell, would need a context to use the card.
  account.user.is_counted = account.has_limiter || is_all_counted;
  account.user.has_launched = use->launches != use->stored->launches;
  account.user.is_followed = use->is_followed;
  account.user.has_work = use->has_work;
  account.user.busy = use->busy_seconds - (last ? last->busy_seconds : use->busy_seconds);
  return last ? use->sampled_seconds - last->sampled_seconds : 0;
}

void ComputeManager::EndInterval(double elapsed, Account& account) {
  const bool was_used = account.user.may_have_run || account.is_pod_pending;
  if (was_used) account.last_used = UnixSeconds();
  // In the whole nanoseconds that are stored. Prometheus takes the least drop after a restart for a reset.
  const double nanoseconds = std::round((account.time.busy_seconds + account.user.busy) * 1e9);
  account.time.busy_seconds = nanoseconds / 1e9;
  account.time.busy_ratio = std::min(account.user.busy / elapsed, 1.0);
  account.time.idle_seconds = std::max<std::int64_t>(UnixSeconds() - account.last_used, 0);
  // An idle container's file is left clean, so that it causes no write to the disk.
  if (!account.last || (!was_used && account.last->stored->last_used != 0)) return;
  share::ControlLayout::Card& stored = *account.last->stored;
  stored.busy_nanoseconds = static_cast<std::uint64_t>(nanoseconds);
  stored.last_used = static_cast<std::uint64_t>(account.last_used);
  stored.launches = account.last->launches;
}

}  // namespace gpuslice::agent
