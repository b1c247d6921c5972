#include "chargeback/usage_history.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/duration.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"

namespace gpuslice::chargeback {
namespace {

constexpr std::int64_t kStepsPerCall = 720;

// chart/files/recording-rules.yaml has the same expressions.
struct Figure {
  double Hours::* sum;
  double unit;
  const char* rule;
  const char* expression;  // With a place for the window of a rate.
};

constexpr auto kFigures = std::to_array<Figure>({
    {.sum = &Hours::booked_gibibytes,
     .unit = 1 << 30,
     .rule = "namespace_model:gpuslice_booked_bytes:sum",
     .expression = "gpuslice_container_share_bytes"},
    {.sum = &Hours::used_gibibytes,
     .unit = 1 << 30,
     .rule = "namespace_model:gpuslice_used_bytes:sum",
     .expression = "gpuslice_container_used_bytes"},
    {.sum = &Hours::booked_cards,
     .unit = 1,
     .rule = "namespace_model:gpuslice_booked_cards:sum",
     .expression = "gpuslice_container_share_bytes / on (node, UUID) group_left () max by (node, UUID) "
                   "(gpuslice_card_size_bytes)"},
    {.sum = &Hours::busy_cards,
     .unit = 1,
     .rule = "namespace_model:gpuslice_busy_cards:sum",
     .expression = "rate(gpuslice_container_gpu_seconds_total[{}s])"},
});

// As kube-state-metrics names it, which also makes it safe in a query.
std::string MetricLabelOf(const std::string& pod_label) {
  std::string name = "label_";
  for (const char letter : pod_label) {
    const auto code = static_cast<unsigned char>(letter);
    if (std::isupper(code) != 0 && std::isalnum(static_cast<unsigned char>(name.back())) != 0) name += '_';
    name += std::isalnum(code) != 0 ? static_cast<char>(std::tolower(code)) : '_';
  }
  return name;
}

std::string QueryFor(const Figure& figure, const Question& question) {
  if (question.uses_rules) return fmt::format("max by (namespace, model) ({})", figure.rule);
  // A rate needs two scrapes. It outlasts its pod by this window, so the pod's labels must too.
  const std::int64_t window = std::max(question.step, std::min<std::int64_t>(120, 5 * question.step));
  // The max drops the copies of several Prometheus replicas.
  const std::string each = fmt::format("max by (namespace, pod, uid, container, UUID, model) ({})",
                                       fmt::format(fmt::runtime(figure.expression), window));
  if (question.label.empty()) return fmt::format("sum by (namespace, model) ({})", each);
  return fmt::format(R"(sum by ({0}, model) ({1} * on (namespace, pod) group_left ({0}) )"
                     R"(topk by (namespace, pod) (1, max by (namespace, pod, {0}) )"
                     R"((last_over_time(kube_pod_labels{{{0}!=""}}[{2}s]))) or ignoring ({0}) {1}))",
                     MetricLabelOf(question.label), each, std::max<std::int64_t>(window, 300));
}

using OnSample = std::function<void(const Json& labels, std::int64_t time, double value)>;

Result<> ForEachSample(kube::Client& prometheus, const std::string& query, const Question& question,
                       const OnSample& use) {
  for (std::int64_t first = question.start + question.step; first <= question.end;
       first += kStepsPerCall * question.step) {
    const std::int64_t last = std::min(first + ((kStepsPerCall - 1) * question.step), question.end);
    const kube::Reply reply =
        prometheus.Do({.path = fmt::format("/api/v1/query_range?query={}&start={}&end={}&step={}",
                                           UrlEncode(query), first, last, question.step),
                       .timeout = std::chrono::minutes(3)});
    if (!reply) {
      return FailedError(
          "Prometheus did not answer a query: " + Shorten(reply.error().message, 400),
          "check --prometheus and --token-file; for a large cluster, try --use-rules or a longer --step");
    }
    const Json answer = ParseJson(*reply).value_or(nullptr);
    if (TextAt(answer, "data", "resultType") != "matrix") {
      return FailedError("the answer is not Prometheus's",
                         "give the URL under which it has /api/v1/query_range");
    }
    for (const Json& series : ItemsOf(At(answer, "data", "result"))) {
      for (const Json& sample : ItemsOf(At(series, "values"))) {
        const std::span<const Json> pair = ItemsOf(sample);
        if (double value = 0;
            pair.size() == 2 && absl::SimpleAtod(TextOf(pair[1]), &value) && std::isfinite(value))
          use(At(series, "metric"), IntegerOf(pair[0]).value_or(0), value);
      }
    }
  }
  return {};
}

}  // namespace

Result<History> ReadHistory(kube::Client& prometheus, const Question& question) {
  History history;
  const std::string key = question.label.empty() ? "namespace" : MetricLabelOf(question.label);
  const double hours = static_cast<double>(question.step) / 3600;
  std::set<std::int64_t> recorded;
  std::vector<std::pair<std::string, OnSample>> queries = {
      {question.uses_rules ? "max(cluster:gpuslice_cards:count)" : "count(gpuslice_card_size_bytes)",
       [&](const Json&, std::int64_t time, double) { recorded.insert(time); }},
      {question.uses_rules
           ? "max by (node) (node:gpuslice_agent_silent:max)"
           : "max by (node) (gpuslice_agent_expected) unless on (node) gpuslice_card_size_bytes",
       [&](const Json& labels, std::int64_t, double) {
         history.silent_nodes[TextAt(labels, "node")] += question.step;
       }}};
  for (const Figure& figure : kFigures) {
    queries.emplace_back(QueryFor(figure, question), [&](const Json& labels, std::int64_t, double value) {
      history.rows[{TextAt(labels, key), TextAt(labels, "model")}].*figure.sum += value / figure.unit * hours;
    });
  }
  for (const auto& [query, use] : queries) {
    if (const Result<> read = ForEachSample(prometheus, query, question, use); !read)
      return std::unexpected(read.error());
  }
  recorded.insert(question.end + question.step);
  for (std::int64_t last = question.start; const std::int64_t time : recorded) {
    if (time - last > question.step) history.gaps.emplace_back(last, time - question.step);
    last = time;
  }
  return history;
}

std::vector<std::string> GapsOf(const History& history, const Question& question) {
  std::vector<std::string> sentences;
  std::vector<std::string> periods;
  std::int64_t missing = 0;
  for (const auto& [from, to] : history.gaps) {
    periods.push_back(fmt::format("from {} to {}", Rfc3339(from), Rfc3339(to)));
    missing += to - from;
  }
  if (missing > 0) {
    sentences.push_back(fmt::format(
        "Prometheus has no data of gpuslice for {} of the {}, which count as nothing: {}",
        ShortDuration(missing), ShortDuration(question.end - question.start), FirstFew(periods, 5)));
  }
  std::vector<std::string> nodes;
  nodes.reserve(history.silent_nodes.size());
  for (const auto& [node, seconds] : history.silent_nodes)
    nodes.push_back(fmt::format("{} for {}", node, ShortDuration(seconds)));
  if (!nodes.empty()) {
    sentences.push_back("the pods of a node count as nothing while its agent was not scraped: " +
                        FirstFew(nodes, 10));
  }
  if (!question.label.empty() && !history.rows.empty() && history.rows.rbegin()->first.first.empty()) {
    sentences.push_back(fmt::format(
        "no pod has {} in kube_pod_labels; run kube-state-metrics with --metric-labels-allowlist=pods=[{}]",
        MetricLabelOf(question.label), question.label));
  }
  return sentences;
}

}  // namespace gpuslice::chargeback
