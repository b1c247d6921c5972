#pragma once

#include <filesystem>

#include "agent/delivery/delivery.h"
#include "agent/limits/container_limits.h"
#include "limiter/format/control_file.h"
#include "limiter/format/usage_file.h"

// The files that hold containers to their shares: FOLDER/pods/UID/CONTAINER has a copy of the library, the
// limits, the ledger, the control and activity files, and an ld.so.preload. The kubelet mounts them again
// whenever the container restarts, also after a reboot or an uninstall, so they stay until the pod is gone.
// A ResourceClaim has such a folder too, under its own UID.
namespace gpuslice::agent {

// Writes the files and adds their mounts. Those that are written in place may be in use, and are left alone.
// The others are replaced whole, so a container that has them mounted keeps the old ones.
Result<> Confine(const LimitOptions& options, const std::string& pod_uid, const std::string& container,
                 const ContainerSpec& spec, const std::string& limits, Delivery& delivery);

// Confine's step for those two files.
Result<> WriteControlFiles(const std::filesystem::path& container_folder);

std::string FolderOf(const std::string& folder, const std::string& pod_uid, const std::string& container);

// Fails unless the files of a few more containers could be written now.
Result<> TryFolder(const std::string& folder);

// The files that containers can write, each with its proper size.
std::map<std::string, std::size_t> WritableFilesIn(const std::string& folder);

// The UIDs of the pods that have files.
std::vector<std::string> ConfinedPods(const std::string& folder);

std::vector<std::string> ConfinedContainers(const std::string& folder, const std::string& pod_uid);

void RemoveFilesOf(const LimitOptions& options, const std::string& pod_uid);

struct StoredLimits {
  share::Limits limits;
  std::vector<std::string> cards;  // Their UUIDs, in the order of `limits`.
};
// None if the container's limits file is missing or broken.
std::optional<StoredLimits> ReadLimitsIn(const std::filesystem::path& container_folder);

// How a container's programs get the library. It is not known for a container of an earlier release.
enum class Loading : std::uint8_t { kUnknown, kByFile, kByVariable };

struct CardUsage {
  std::string container;
  std::filesystem::path folder;
  std::string card;  // Its UUID.
  bool is_enforced = false;
  bool is_claim = false;  // `container` is then the name of its Tenant.
  Loading loading = Loading::kUnknown;
  Bytes share;
  Bytes largest_share;  // That it has ever had.
  share::Usage usage;   // The container's own word, which it can forge.
};

// One for each card of each container whose ledger can be read.
std::vector<CardUsage> UsageOf(const std::string& folder, const std::string& pod_uid);
// The same for the tenants of one claim.
std::vector<CardUsage> UsageOf(const std::string& folder, const std::vector<Tenant>& tenants);

bool HasLoadedLimiter(const std::filesystem::path& container_folder);

}  // namespace gpuslice::agent
