#include "agent/limits/share_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/limits/control_file.h"
#include "agent/state/state_files.h"
#include "base/files.h"
#include "base/socket_file.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNodeFile = ".node";
constexpr const char* kPreloadFile = "ld.so.preload";
constexpr const char* kLoadingFile = "loading";
constexpr const char* kTrialFile = ".trial";

fs::path PodsIn(const std::string& folder) { return fs::path(folder) / "pods"; }

// Written out, because on a full disk a write to a hole in a mapped file kills the program.
Result<> WriteUnlessThere(const fs::path& path, std::string_view content, mode_t mode) {
  return IdentifyFile(path) ? Result<>() : WriteWhole(path, content, mode);
}

Result<> MakeFolder(const std::string& root, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  // Ledgers are writable by any user, since a container can run as any.
  if (!error) fs::permissions(PodsIn(root), fs::perms::owner_all, error);
  if (error) return FailedError(fmt::format("cannot make {} ({})", folder.string(), error.message()));
  struct statvfs mount{};
  if (statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return FailedError(root + " is mounted noexec, so no container could load the library from it");
  }
  return {};
}

std::vector<std::string> PreloadsFor(const ContainerSpec& spec) {
  std::vector<std::string> preloads = {spec.limiter.Library()};
  preloads.append_range(spec.preloads);
  return preloads;
}

Result<> WriteFiles(const LimitOptions& options, const fs::path& folder, const ContainerSpec& spec,
                    const std::string& limits) {
  return MakeFolder(options.folder, folder)
      .and_then([&] { return WriteWhole(folder.parent_path() / kNodeFile, options.node, 0444); })
      .and_then([&] { return ReadFile(options.library, 64); })
      .and_then(
          [&](const std::string& library) { return WriteWhole(folder / share::kLibraryFile, library, 0555); })
      .and_then([&] {
        return WriteUnlessThere(folder / share::kLedgerFile, std::string(sizeof(share::UsageLayout), '\0'),
                                0666);
      })
      .and_then([&] { return WriteWhole(folder / share::kLimitsFile, limits, 0444); })
      .and_then([&] { return WriteControlFiles(folder); })
      .and_then([&] { return WriteWhole(folder / kPreloadFile, Join(PreloadsFor(spec), "\n") + "\n", 0444); })
      .and_then([&] {
        return WriteWhole(folder / kLoadingFile, spec.limiter.needs_variable ? "variable" : "file", 0444);
      });
}

}  // namespace

Result<> Confine(const LimitOptions& options, const std::string& pod_uid, const std::string& container,
                 const ContainerSpec& spec, const std::string& limits, Delivery& delivery) {
  if (!IsPlainName(pod_uid) || !IsPlainName(container))
    return FailedError("the pod's UID or the container's name cannot name a folder");
  const fs::path folder = FolderOf(options.folder, pod_uid, container);
  const bool is_new_pod = !IdentifyFile(folder.parent_path());
  if (const Result<> written = WriteFiles(options, folder, spec, limits); !written) {
    std::error_code tried_again_later;
    if (is_new_pod) fs::remove_all(folder.parent_path(), tried_again_later);
    return FailedError(written.error().cause,
                       "ask the operator to check the agent's --state-dir, or to turn the memory limit off");
  }
  const LimiterPlace& place = spec.limiter;
  for (const char* file : {share::kLibraryFile, share::kLimitsFile, share::kControlFile})
    delivery.mounts[place.folder + "/" + file] = folder / file;
  for (const char* file : {share::kLedgerFile, share::kActivityFile})
    delivery.writable_mounts[place.folder + "/" + file] = folder / file;
  if (place.needs_variable) {
    delivery.variables[kPreloadVariable] = Join(PreloadsFor(spec), ":");
  } else {
    delivery.mounts[kPreloadPath] = folder / kPreloadFile;
  }
  return {};
}

Result<> WriteControlFiles(const fs::path& container_folder) {
  const share::ControlLayout control{.version = share::ControlLayout::kVersion, .gate = share::Gate::kOpen};
  // The agent has no capability to override a file's mode. The mount keeps a container's root from writing.
  return WriteUnlessThere(container_folder / share::kActivityFile,
                          std::string(sizeof(share::ActivityLayout), '\0'), 0666)
      .and_then([&] {
        return WriteUnlessThere(container_folder / share::kControlFile,
                                {reinterpret_cast<const char*>(&control), sizeof control}, 0644);
      });
}

std::string FolderOf(const std::string& folder, const std::string& pod_uid, const std::string& container) {
  return PodsIn(folder) / pod_uid / container;
}

Result<> TryFolder(const std::string& folder) {
  constexpr off_t kRoom = 4 << 20;
  return MakeFolder(folder, PodsIn(folder)).and_then([&]() -> Result<> {
    const std::string path = fs::path(folder) / kTrialFile;
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const bool has_room =
        file >= 0 && LabelForContainers(file) && (fallocate(file, 0, 0, kRoom) == 0 || errno == EOPNOTSUPP);
    const int cause = errno;
    struct statvfs disk{};
    const bool is_full = file >= 0 && fstatvfs(file, &disk) == 0 && disk.f_blocks > 0 && disk.f_bfree == 0;
    if (file >= 0) close(file);
    unlink(path.c_str());
    if (has_room && !is_full) return {};
    return FailedError(
        fmt::format("{} takes no new file ({})", folder, ErrnoText(has_room ? ENOSPC : cause)));
  });
}

std::map<std::string, std::size_t> WritableFilesIn(const std::string& folder) {
  std::map<std::string, std::size_t> sizes;
  for (const std::string& uid : ConfinedPods(folder)) {
    for (const std::string& container : ConfinedContainers(folder, uid)) {
      const fs::path files = FolderOf(folder, uid, container);
      sizes[files / share::kLedgerFile] = sizeof(share::UsageLayout);
      sizes[files / share::kActivityFile] = sizeof(share::ActivityLayout);
    }
  }
  return sizes;
}

std::vector<std::string> ConfinedPods(const std::string& folder) { return NamesIn(PodsIn(folder)); }

std::vector<std::string> ConfinedContainers(const std::string& folder, const std::string& pod_uid) {
  std::vector<std::string> names = NamesIn(PodsIn(folder) / pod_uid);
  std::erase_if(names, std::not_fn(IsPlainName));
  return names;
}

void RemoveFilesOf(const LimitOptions& options, const std::string& pod_uid) {
  const fs::path folder = PodsIn(options.folder) / pod_uid;
  std::error_code tried_again_later;
  if (ReadFile(folder / kNodeFile, 1) == options.node) fs::remove_all(folder, tried_again_later);
}

std::optional<StoredLimits> ReadLimitsIn(const fs::path& container_folder) {
  const std::string text = ReadFile(container_folder / share::kLimitsFile, 1).value_or("");
  StoredLimits stored;
  share::CardNames names;
  if (share::ParseLimits(text, stored.limits, &names).what != nullptr) return std::nullopt;
  stored.cards.assign(names.begin(), names.begin() + stored.limits.count);
  return stored;
}

std::vector<CardUsage> UsageOf(const std::string& folder, const std::string& pod_uid) {
  std::vector<CardUsage> cards;
  for (const std::string& container : ConfinedContainers(folder, pod_uid)) {
    const fs::path files = PodsIn(folder) / pod_uid / container;
    const std::optional<StoredLimits> stored = ReadLimitsIn(files);
    std::array<share::Usage, share::kMostCards> usage{};
    if (!stored || !share::ReadUsage((files / share::kLedgerFile).c_str(), usage)) continue;
    const share::Limits& limits = stored->limits;
    const Result<std::string> way = ReadFile(files / kLoadingFile, 1);
    Loading loading = way == "variable" ? Loading::kByVariable : Loading::kByFile;
    if (!way) loading = Loading::kUnknown;
    const ResizedLimit resized = ReadResizedLimit(files);
    for (std::size_t card = 0; card < limits.count; ++card) {
      const Bytes requested(static_cast<std::int64_t>(limits.cards[card].bytes));
      cards.push_back({.container = container,
                       .folder = files,
                       .card = stored->cards[card],
                       .is_enforced = limits.enforces,
                       .loading = loading,
                       .share = resized.now > Bytes() ? resized.now : requested,
                       .largest_share = std::max(resized.largest, requested),
                       .usage = usage[card]});
    }
  }
  return cards;
}

std::vector<CardUsage> UsageOf(const std::string& folder, const std::vector<Tenant>& tenants) {
  std::vector<CardUsage> cards;
  for (CardUsage& card :
       tenants.empty() ? std::vector<CardUsage>() : UsageOf(folder, tenants.front().folder_uid)) {
    const auto tenant = std::ranges::find(tenants, card.container, &Tenant::folder_name);
    if (tenant == tenants.end()) continue;
    card.container = tenant->request.name;
    card.is_claim = true;
    cards.push_back(std::move(card));
  }
  return cards;
}

bool HasLoadedLimiter(const fs::path& container_folder) {
  std::array<share::Usage, share::kMostCards> usage{};
  return share::ReadUsage((container_folder / share::kLedgerFile).c_str(), usage) && usage.front().was_loaded;
}

}  // namespace gpuslice::agent
