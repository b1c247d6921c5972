#include "base/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace gpuslice {

Result<std::string> ReadFile(const std::string& path, std::size_t limit_mib) {
  const auto close = [](std::FILE* open) { static_cast<void>(std::fclose(open)); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  if (!file) return FailedError("cannot read " + path + ": " + ErrnoText(errno));
  std::string content;
  std::array<char, 16384> block{};
  while (std::feof(file.get()) == 0) {
    const std::size_t size = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) return FailedError("cannot read " + path + ": " + ErrnoText(errno));
    content.append(block.data(), size);
    if (content.size() > limit_mib << 20) {
      return TooLargeError(path + " is larger than the limit of " + std::to_string(limit_mib) + " MiB");
    }
  }
  return content;
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): set only before threads start.
  return value != nullptr ? value : "";
}

std::string ErrnoText(int number) { return std::generic_category().message(number); }

}  // namespace gpuslice
