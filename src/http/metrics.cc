#include "http/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "base/version.h"

namespace gpuslice::http {

using prometheus::MetricType;

Metrics::Metrics(const std::string& component, bool is_ready) {
  Gauge("gpuslice_build_info", "Always 1.", {{"component", component}, {"version", std::string(Version())}},
        1);
  Gauge("gpuslice_ready", "1 while /readyz passes.", {{"component", component}}, is_ready ? 1 : 0);
}

void Metrics::Gauge(const std::string& name, const std::string& help, const Labels& labels, double value) {
  Add(name, help, MetricType::Gauge, labels).gauge.value = value;
}

void Metrics::Counter(const std::string& name, const std::string& help, const Labels& labels, double value) {
  Add(name, help, MetricType::Counter, labels).counter.value = value;
}

void Metrics::Histogram(const std::string& name, const std::string& help, const Labels& labels,
                        const prometheus::Histogram& histogram) {
  Add(name, help, MetricType::Histogram, labels).histogram = histogram.Collect().histogram;
}

Response Metrics::Reply() const {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = prometheus::TextSerializer().Serialize(families_)};
}

prometheus::ClientMetric& Metrics::Add(const std::string& name, const std::string& help, MetricType type,
                                       const Labels& labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end())
    family = families_.insert(family, {.name = name, .help = help, .type = type});
  prometheus::ClientMetric& sample = family->metric.emplace_back();
  for (const auto& [label, value] : labels) sample.label.push_back({.name = label, .value = value});
  return sample;
}

}  // namespace gpuslice::http
