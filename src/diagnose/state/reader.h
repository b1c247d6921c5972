#pragma once

#include <mutex>

#include "kube/api.h"

namespace gpuslice::diagnose {

// Reads the cluster with whatever rights the user has, and keeps a sentence for each thing that it could not.
// Safe from any thread.
class Reader {
 public:
  explicit Reader(kube::Client& client) : client_(client) {}

  [[nodiscard]] kube::Client& client() const { return client_; }

  // `loss` says what goes without it, as in "nodes are not shown". False if the user lacks the right.
  Result<bool> List(kube::Collection collection, const std::string& loss,
                    const std::function<void()>& on_start, const std::function<void(const Json&)>& on_item);

  // For a small collection. None if it cannot be read, for any reason.
  std::optional<std::vector<Json>> ListWhole(const kube::Collection& collection, const std::string& loss);

  // `right` continues "the right to".
  void NoteMissingRight(const std::string& right, const std::string& loss);
  void NoteGap(const std::string& gap);
  [[nodiscard]] std::vector<std::string> Gaps() const;

 private:
  kube::Client& client_;
  mutable std::mutex mutex_;
  std::vector<std::string> gaps_;
};

// Of an RFC 3339 time, by this machine's clock. 0 for one that cannot be read or is yet to come.
Duration AgeOf(const std::string& timestamp);

}  // namespace gpuslice::diagnose
