#include "agent/share_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <format>

#include "base/files.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNodeFile = ".node";
constexpr const char* kPreloadFile = "ld.so.preload";

fs::path PodsIn(const std::string& folder) { return fs::path(folder) / "pods"; }

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

bool IsPlainName(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && !name.contains('/');
}

// The file appears whole, and is on the disk: after a power cut, an empty library would only draw a warning,
// and the container would run with no limit. Zeroes follow `content` up to `size`.
Result<> WriteWhole(const fs::path& path, std::string_view content, mode_t mode, std::size_t size = 0) {
  const std::string draft = path.string() + ".new";
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
  const bool written = file >= 0 && write(file, content.data(), content.size()) == std::ssize(content) &&
                       ftruncate(file, static_cast<off_t>(std::max(size, content.size()))) == 0 &&
                       fchmod(file, mode) == 0 && fsync(file) == 0 &&
                       rename(draft.c_str(), path.c_str()) == 0;
  const int cause = errno;
  if (file >= 0) close(file);
  return written ? Result<>()
                 : std::unexpected(std::format("cannot write {} ({})", path.string(), ErrnoText(cause)));
}

Result<> MakeFolder(const std::string& root, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  // Ledgers are writable by any user, since a container can run as any.
  if (!error) fs::permissions(PodsIn(root), fs::perms::owner_all, error);
  if (error) return std::unexpected(std::format("cannot make {} ({})", folder.string(), error.message()));
  struct statvfs mount{};
  if (statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return std::unexpected(root + " is mounted noexec, so no container could load the library from it");
  }
  return {};
}

}  // namespace

Result<> Confine(const ConfinementOptions& options, const std::string& pod_uid, const std::string& container,
                 const std::string& limits, Delivery& delivery) {
  if (!IsPlainName(pod_uid) || !IsPlainName(container))
    return std::unexpected("the pod's UID or the container's name cannot name a folder");
  const fs::path folder = PodsIn(options.folder) / pod_uid / container;
  const auto is_there = [&](const char* file) { return access((folder / file).c_str(), F_OK) == 0; };
  const auto copy_library = [&](const std::string& library) {
    return WriteWhole(folder / share::kLibraryFile, library, 0555);
  };
  const Result<> written =
      MakeFolder(options.folder, folder)
          .and_then([&] { return WriteWhole(folder.parent_path() / kNodeFile, options.node, 0444); })
          .and_then([&] {
            return is_there(share::kLibraryFile) ? Result<>()
                                                 : ReadFile(options.library, 64).and_then(copy_library);
          })
          .and_then([&] {
            return is_there(share::kLedgerFile)
                       ? Result<>()
                       : WriteWhole(folder / share::kLedgerFile, "", 0666, sizeof(share::LedgerFile));
          })
          .and_then([&] { return WriteWhole(folder / share::kLimitsFile, limits, 0444); })
          .and_then([&] {
            return WriteWhole(folder / kPreloadFile, PathInContainer(share::kLibraryFile) + "\n", 0444);
          });
  if (!written) {
    return std::unexpected(
        written.error() +
        "; ask the operator to check the agent's --state-dir, or to turn the memory limit off");
  }
  for (const char* file : {share::kLibraryFile, share::kLimitsFile})
    delivery.mounts[PathInContainer(file)] = folder / file;
  delivery.mounts["/etc/ld.so.preload"] = folder / kPreloadFile;
  delivery.writable_mounts[PathInContainer(share::kLedgerFile)] = folder / share::kLedgerFile;
  return {};
}

std::vector<std::string> ConfinedPods(const std::string& folder) { return NamesIn(PodsIn(folder)); }

void RemoveFilesOf(const ConfinementOptions& options, const std::string& pod_uid) {
  const fs::path folder = PodsIn(options.folder) / pod_uid;
  std::error_code tried_again_later;
  if (ReadFile(folder / kNodeFile, 1) == options.node) fs::remove_all(folder, tried_again_later);
}

std::vector<CardUsage> UsageOf(const std::string& folder, const std::string& pod_uid) {
  std::vector<CardUsage> cards;
  for (const std::string& container : NamesIn(PodsIn(folder) / pod_uid)) {
    const fs::path files = PodsIn(folder) / pod_uid / container;
    const std::string text = ReadFile(files / share::kLimitsFile, 1).value_or("");
    share::Limits limits;
    std::array<share::Usage, share::kMostCards> usage{};
    if (share::ParseLimits(text, limits).what != nullptr ||
        !share::ReadUsage((files / share::kLedgerFile).c_str(), usage))
      continue;
    for (const std::string& line : Split(text, '\n')) {
      const std::string uuid = line.substr(0, line.find(' '));
      const std::size_t card = share::FindCard(limits, share::ReadUuid(uuid));
      if (!uuid.starts_with("GPU-") || card == share::kMostCards) continue;
      cards.push_back({.container = container,
                       .folder = files,
                       .card = uuid,
                       .is_enforced = limits.enforces,
                       .share = Bytes(static_cast<std::int64_t>(limits.cards[card].bytes)),
                       .usage = usage[card]});
    }
  }
  return cards;
}

}  // namespace gpuslice::agent
