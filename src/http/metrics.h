#pragma once

#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>

#include "http/server.h"

namespace gpuslice::http {

inline constexpr const char* kMetricsRoute = "/metrics";

using Labels = std::vector<std::pair<std::string, std::string>>;

// One scrape's samples. They are worked out for each scrape, so none outlives its pod or card.
class Metrics {
 public:
  // It starts with gpuslice_build_info and gpuslice_ready.
  Metrics(const std::string& component, bool is_ready);

  void Gauge(const std::string& name, const std::string& help, const Labels& labels, double value);
  void Counter(const std::string& name, const std::string& help, const Labels& labels, double value);
  void Histogram(const std::string& name, const std::string& help, const Labels& labels,
                 const prometheus::Histogram& histogram);

  [[nodiscard]] Response Reply() const;

 private:
  prometheus::ClientMetric& Add(const std::string& name, const std::string& help, prometheus::MetricType type,
                                const Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace gpuslice::http
