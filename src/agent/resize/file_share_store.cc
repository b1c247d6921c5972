#include "agent/resize/file_share_store.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "agent/devices/card_state.h"
#include "agent/limits/readings.h"
#include "agent/limits/share_files.h"
#include "base/files.h"

namespace gpuslice::agent {
namespace {

// From its reading of a card until the agent has the figure.
constexpr std::chrono::milliseconds kNvmlsDelay(200);

Bytes BytesIn(std::uint64_t word) { return Bytes(static_cast<std::int64_t>(word)); }
std::uint64_t WordOf(Bytes size) { return static_cast<std::uint64_t>(size.count()); }

struct Files {
  ControlFile control;
  share::Limits limits;
  StoredShare share;
};

// None for a container with no limiter. `compute` is its request's.
std::optional<Files> OpenFiles(const std::string& folder, std::int64_t compute) {
  std::optional<StoredLimits> stored = ReadLimitsIn(folder);
  if (!stored) return std::nullopt;
  Files files{.control = OpenControlFile(folder), .limits = stored->limits};
  StoredShare& it = files.share;
  it.cards = std::move(stored->cards);
  it.granted = it.requested = {.memory = BytesIn(files.limits.cards.front().bytes), .compute = compute};
  it.limit = it.requested.memory;
  if (!files.control || files.control->granted_bytes == 0) return files;
  const share::ControlLayout& control = *files.control;
  if (control.share_bytes != 0) it.limit = BytesIn(control.share_bytes);
  it.requested.compute = static_cast<std::int64_t>(control.requested_compute);
  it.granted = {.memory = std::max(BytesIn(control.granted_bytes), it.limit),
                .compute = static_cast<std::int64_t>(control.granted_compute)};
  return files;
}

}  // namespace

std::map<std::string, StoredShares> FileShareStore::ReadResized() {
  std::map<std::string, StoredShares> resized;
  for (const std::string& uid : ConfinedPods(state_folder_)) {
    for (const std::string& container : ConfinedContainers(state_folder_, uid)) {
      const std::optional<Files> files = OpenFiles(FolderOf(state_folder_, uid, container), 0);
      if (files && files->control && files->control->granted_bytes != 0)
        resized[uid][container] = files->share;
    }
  }
  return resized;
}

Result<StoredShare> FileShareStore::Read(const std::string& pod_uid, const ContainerRequest& container) {
  const auto refuse = [&](std::string_view why, std::string remedy) {
    return InvalidError(AboutContainer(container.name, why), std::move(remedy));
  };
  constexpr const char* kCreateAgain = "create the pod again with the new amount in its resources.limits";
  const std::optional<Files> files =
      OpenFiles(FolderOf(state_folder_, pod_uid, container.name), container.compute);
  if (!files)
    return refuse("runs without gpuslice's limiter, which is off or came after it had started", kCreateAgain);
  if (!files->control) {
    return refuse("has the limiter of an earlier release, which reads its share only once",
                  "create the pod again, and it can then be resized");
  }
  const StoredShare& share = files->share;
  for (const auto& [id, card] : std::views::zip(share.cards, files->limits.cards)) {
    if (IsUnlimitedWholeCard(files->limits.enforces, id, BytesIn(card.bytes), state_.node()))
      return refuse("has a whole card, so it is not held to any share", kCreateAgain);
    if (BytesIn(card.bytes) != share.requested.memory)
      return refuse("has a percentage of cards of different sizes", kCreateAgain);
  }
  return share;
}

Result<> FileShareStore::Write(const ContainerId& container, const StoredShare& share) {
  const std::string folder = FolderOf(state_folder_, container.pod_uid, container.name);
  const ControlFile control = OpenControlFile(folder);
  const auto flush = [&] { return msync(control.get(), sizeof *control, MS_SYNC) == 0; };
  const auto failure = [&] {
    return FailedError(fmt::format("cannot write the control file in {} ({})", folder, ErrnoText(errno)),
                       "ask the operator to check the agent's --state-dir");
  };
  if (!control) return failure();
  control->requested_compute = static_cast<std::uint64_t>(share.requested.compute);
  control->granted_compute = static_cast<std::uint64_t>(share.granted.compute);
  control->granted_bytes = WordOf(share.granted.memory);
  control->largest_share_bytes = std::max(control->largest_share_bytes.load(), WordOf(share.limit));
  if (!flush()) return failure();
  if (control->share_bytes.exchange(WordOf(share.limit)) != WordOf(share.limit))
    changed_at_[container] = Clock::now();
  // The limit is in force. If a power cut loses it, the older one is covered too, and is replaced again.
  flush();
  return {};
}

Flaw FileShareStore::WhyStillHeld(const ContainerId& container, const StoredShare& share) {
  Readings readings = TakeReadings(state_, state_folder_);
  std::map<std::string, Bytes> own;
  const auto is_own = [&](const ContainerUse& use) {
    return use.pod_uid == container.pod_uid && use.container == container.name;
  };
  for (const ContainerUse& use : readings.containers | std::views::filter(is_own)) own[use.card] = use.used;
  const std::vector<Bytes> by_pods = UsedByPods(readings, is_own);
  for (const std::string& id : share.cards) {
    if (!own.contains(id)) return Flaw("has a ledger that cannot be read", "create the pod again");
    if (own[id] > share.limit)
      return Flaw("still uses " + ToString(own[id]), "have its programs free memory, or restart them");
    // The count is the container's own word, so the card's figure must bear it out.
    if (readings.cards.heard_at[id] < changed_at_[container] + kNvmlsDelay)
      return Flaw("has not been measured again yet", "wait a few seconds");
    const std::optional<std::size_t> card = FindCard(readings.node, id);
    const auto used = readings.cards.used.find(id);
    const Bytes unexplained =
        card && used != readings.cards.used.end() ? used->second - by_pods[*card] : Bytes();
    if (unexplained >= ForeignMemory::kStep && own[id] + unexplained > share.limit) {
      return Flaw(
          fmt::format("may still use up to {}, because the card has {} in use that no container accounts for",
                      ToString(own[id] + unexplained), ToString(unexplained)),
          "if that stays so, find the process with nvidia-smi on the node");
    }
  }
  return {};
}

Bytes FileShareStore::OfferGrowth(const ContainerId& container, const StoredShare& share, Bytes ceiling) {
  Growing& it = growing_[container];
  if (!it.control) {
    const std::string folder = FolderOf(state_folder_, container.pod_uid, container.name);
    it = {.control = OpenControlFile(folder),
          .activity = std::make_unique<ActivityReader>(folder, share.cards.size())};
  }
  if (!it.control) return {};
  if (it.control->ceiling_bytes != WordOf(ceiling)) it.control->ceiling_bytes = WordOf(ceiling);
  return ceiling > share.limit ? BytesIn(it.activity->LeastWanted(Clock::now(), WordOf(share.limit)))
                               : Bytes();
}

void FileShareStore::RefuseGrowth(const ContainerId& container, Bytes wanted) {
  const ControlFile& control = growing_[container].control;
  if (!control) return;
  control->refused_bytes = WordOf(wanted);
  ++control->growth_refusals;
}

void FileShareStore::Forget(const std::string& pod_uid) {
  const auto is_its = [&](const auto& entry) { return entry.first.pod_uid == pod_uid; };
  std::erase_if(growing_, is_its);
  std::erase_if(changed_at_, is_its);
}

}  // namespace gpuslice::agent
