#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/clock.h"
#include "model/advice.h"

namespace gpuslice::agent {

// Keeps the folder of agent/limits/share_files.h fit for use.
class StateFolder {
 public:
  explicit StateFolder(std::string path);

  // Call it several times a second, from one thread. It makes no call to the API server.
  void Tick();

  // These are safe from any thread.
  // Why a container's files could not be written now, with the remedy.
  [[nodiscard]] Flaw WhyUnusable() const;
  // For after a container's files have been written, or could not be.
  void CheckSoon();

 private:
  void Check();

  const std::string path_;
  std::map<std::string, std::size_t> sizes_;  // Of the files that containers can write.
  std::set<std::string> overgrown_;           // Those that have been logged.
  mutable std::mutex mutex_;
  Flaw why_unusable_;
  Time next_check_;
};

}  // namespace gpuslice::agent
