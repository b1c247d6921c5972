#pragma once

#include "diagnose/state/cluster_state.h"
#include "diagnose/state/gpu_operator.h"
#include "diagnose/state/install.h"

// Checks the whole chain from a pod's creation to its card.
namespace gpuslice::diagnose {

// Only what breaks pods now is an error.
enum class Severity : std::uint8_t { kOk, kSkipped, kWarning, kError };

std::string ToString(Severity severity);

struct Finding {
  Severity severity = Severity::kWarning;
  std::string object;
  std::string problem;
  std::string fix;  // A command, where one can do it.
};

struct Check {
  std::string name;
  std::string summary;  // What holds, if it finds nothing; or why it was skipped.
  bool was_skipped = false;
  std::vector<Finding> findings;
  std::vector<std::string> details;  // What it has and has not checked, where the summary cannot say.

  void Warn(std::string object, std::string problem, std::string fix) {
    Add(false, std::move(object), std::move(problem), std::move(fix));
  }
  void Fail(std::string object, std::string problem, std::string fix) {
    Add(true, std::move(object), std::move(problem), std::move(fix));
  }
  void Add(bool breaks_pods, std::string object, std::string problem, std::string fix);
  [[nodiscard]] Severity Outcome() const;
};

inline Check Skipped() {
  return {.summary = "not all that it needs can be read; see the notes", .was_skipped = true};
}

// What the checks share.
struct DoctorContext {
  const ClusterState& cluster;
  Reader& reader;
  std::string home;  // The namespace for trial pods.
  std::optional<std::vector<Workload>> workloads;
  Result<std::optional<GpuOperator>> gpu_operator;

  [[nodiscard]] std::vector<const Workload*> Own(const std::string& component) const;
};

std::vector<Check> RunChecks(const DoctorContext& context);

// False where most checks were skipped, so that finding no error says nothing of the install.
bool IsConclusive(const std::vector<Check>& checks);
bool IsHealthy(const std::vector<Check>& checks);

// docs/reference/json-output.md has the format.
JsonObject ToJson(const std::vector<Check>& checks);

}  // namespace gpuslice::diagnose
