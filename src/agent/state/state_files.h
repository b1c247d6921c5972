#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "base/result.h"

// Files in the agent's state directory, which outlast the agent and a reboot.
namespace gpuslice::agent {

// It differs after every reboot, by which a record shows that it is from before one.
std::string BootId();

// Sorted. None if the folder cannot be read.
std::vector<std::string> NamesIn(const std::filesystem::path& folder);

// Whether it can name a file, and no other than its own.
bool IsPlainName(const std::string& name);

// Device plugins' mounts are not relabelled, and with SELinux enforcing no container may read the kubelet's
// folder. Only the policy's own refusal is an error: the other failures mean that there is no SELinux.
bool LabelForContainers(int file);

// The file appears whole, and is on the disk: after a power cut, an empty library would only draw a warning,
// and the container would run with no limit.
Result<> WriteWhole(const std::filesystem::path& path, std::string_view content, mode_t mode);

// The same for a record that anyone may read, in a folder that may not exist yet.
Result<> WriteWithFolder(const std::filesystem::path& path, std::string_view content);

}  // namespace gpuslice::agent
