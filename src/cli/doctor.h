#pragma once

#include "cli/cluster.h"
#include "cli/output.h"

namespace gpuslice::cli {

inline constexpr const char* kDoctorDescription =
    "Checks the install, and gives the command that mends each fault.";

struct DoctorOptions {
  bool canary = false;
  std::string canary_image;
  std::string canary_runtime_class;
  int canary_seconds = 60;
  Output output;
};

void AddDoctorFlags(Flags& flags, DoctorOptions& options);

// The exit status is 1 if something breaks pods now, or if most checks could not run.
int RunDoctor(const ClusterChoice& choice, const DoctorOptions& options);

}  // namespace gpuslice::cli
