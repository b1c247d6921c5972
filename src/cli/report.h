#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kReportDescription =
    "Adds up what each team has booked and used over a period, from Prometheus.";

struct ReportOptions {
  std::string prometheus;
  std::string token_file;
  std::string since = "30d";
  std::string until;
  std::string step;
  std::string label;
  bool uses_rules = false;
  std::vector<std::string> prices;
  std::string format = "table";
};

void AddReportFlags(Flags& flags, ReportOptions& options);

// It needs no cluster, and takes only a namespace from `choice`.
int RunReport(const ClusterChoice& choice, const ReportOptions& options);

}  // namespace gpuslice::cli
