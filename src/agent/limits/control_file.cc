#include "agent/limits/control_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace gpuslice::agent {

ControlFile OpenControlFile(const std::filesystem::path& container_folder) {
  constexpr off_t kSize = sizeof(share::ControlLayout);
  const int file = open((container_folder / share::kControlFile).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return nullptr;
  void* mapped = lseek(file, 0, SEEK_END) >= kSize
                     ? mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  if (mapped == MAP_FAILED) return nullptr;
  const ControlFile control(static_cast<share::ControlLayout*>(mapped), [](void* it) { munmap(it, kSize); });
  return control->version == share::ControlLayout::kVersion ? control : nullptr;
}

ResizedLimit ReadResizedLimit(const std::filesystem::path& container_folder) {
  const int file = open((container_folder / share::kControlFile).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return {};
  share::ControlLayout control{};
  const bool is_whole = read(file, &control, sizeof control) == sizeof control;
  close(file);
  if (!is_whole || control.version != share::ControlLayout::kVersion) return {};
  return {.now = Bytes(static_cast<std::int64_t>(control.share_bytes)),
          .largest = Bytes(static_cast<std::int64_t>(control.largest_share_bytes))};
}

}  // namespace gpuslice::agent
