#include "scheduler/extender/routes.h"

#include <fmt/format.h>

#include "api/compat/inspection.h"
#include "base/log.h"
#include "base/version.h"
#include "http/health.h"
#include "model/quoted.h"

namespace gpuslice::scheduler {
namespace {

constexpr std::string_view kFilter = "/gpushare-scheduler/filter";
constexpr std::string_view kPrioritize = "/gpushare-scheduler/prioritize";
constexpr std::string_view kPreempt = "/gpushare-scheduler/preempt";
constexpr std::string_view kBind = "/gpushare-scheduler/bind";
constexpr std::string_view kInspect = "/gpushare-scheduler/inspect";
constexpr std::string_view kInspectNode = "/gpushare-scheduler/inspect/";

http::Response JsonReply(std::string body) {
  return {.content_type = "application/json", .body = std::move(body)};
}

}  // namespace

void Routes::Handle(const http::Request& request, const http::Respond& respond) const {
  const Time started = Clock::now();
  const std::string& path = request.path;
  const auto answer = [&](Telemetry::Verb verb) {
    return [this, verb, started, respond](http::Response response) {
      telemetry_.CountCall(verb, started);
      respond(std::move(response));
    };
  };
  const bool is_verb = path == kFilter || path == kPrioritize || path == kPreempt || path == kBind;
  if (is_verb ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
    respond({.status = 405,
             .body = is_verb ? "use POST\n" : "use GET, or POST to filter, prioritize, preempt or bind\n"});
  } else if (path == kFilter) {
    Filter(request, answer(Telemetry::Verb::kFilter));
  } else if (path == kPrioritize) {
    answer(Telemetry::Verb::kPrioritize)(JsonReply(Prioritize(request)));
  } else if (path == kPreempt) {
    answer(Telemetry::Verb::kPreempt)(JsonReply(Preempt(request)));
  } else if (path == kBind) {
    Bind(request, answer(Telemetry::Verb::kBind));
  } else {
    respond(Get(path));
  }
}

Result<Json> Routes::Accept(const http::Request& request) const {
  if (const std::string why = informers_.WhyNotReady(); !why.empty()) {
    return UnavailableError(
        fmt::format("{}, and the pod will be tried again: {}", kSchedulerNotReadyWords, why));
  }
  return request.body.and_then(ParseRequestJson).transform_error([](const Error& error) {
    return error.Within("the request's body is ", "send what kube-scheduler sends");
  });
}

void Routes::Filter(const http::Request& request, const http::Respond& respond) const {
  // The arguments point into the document.
  const auto document = std::make_shared<const Result<Json>>(Accept(request));
  Result<ExtenderArgs> read = document->and_then(ReadExtenderArgs);
  if (!read) {
    respond(JsonReply(WriteFilterError(read.error().Text())));
    return;
  }
  const auto args = std::make_shared<const ExtenderArgs>(std::move(*read));
  const auto answer = [this, document, args, respond](const Result<>& claims_read) {
    if (!claims_read) {
      respond(JsonReply(WriteFilterError(claims_read.error().Text())));
      return;
    }
    const FilterResult result = cache_.Filter(*args, Clock::now());
    log::Debug(
        fmt::format("{} fits {} of {} nodes", FullName(args->pod), result.passed.size(), args->nodes.size()));
    respond(JsonReply(WriteFilterResult(*args, result)));
  };
  if (args->pod.claims) {
    claims_.ReadUnknown(args->pod, answer);
  } else {
    answer({});
  }
}

std::string Routes::Prioritize(const http::Request& request) const {
  const Result<Json> document = Accept(request);
  const auto args = document.and_then(ReadExtenderArgs);
  if (!args) {
    log::Warn("cannot prioritize: " + args.error().Text());  // The reply has no place for a reason.
    return WriteScores({}, {});
  }
  return WriteScores(args->nodes, cache_.Prioritize(*args, Clock::now()));
}

std::string Routes::Preempt(const http::Request& request) const {
  const auto args = Accept(request).and_then(ReadPreemptArgs);
  if (!args) {
    log::Warn("cannot judge a preemption, so nobody is evicted: " + args.error().Text());
    return WriteCandidates({}, {}, args.error().Text());
  }
  const std::vector<std::size_t> kept = cache_.Preempt(*args, may_free_cards_, Clock::now());
  log::Debug(fmt::format("kube-scheduler may evict for {} on {} of {} nodes", FullName(args->pod),
                         kept.size(), args->candidates.size()));
  return WriteCandidates(args->candidates, kept, "");
}

void Routes::Bind(const http::Request& request, const http::Respond& respond) const {
  const auto order = Accept(request).and_then(ReadBindOrder);
  if (!order) {
    telemetry_.CountBind(false);
    respond(JsonReply(WriteBindOutcome(std::unexpected(order.error()))));
    return;
  }
  binder_.Bind(
      *order, [this, respond, what = fmt::format("{}/{} to {}", order->pod.ns, order->pod.name, order->node)](
                  const Result<>& outcome) {
        log::Info(outcome ? "bound " + what : "did not bind " + what + ": " + outcome.error().Text());
        telemetry_.CountBind(outcome.has_value());
        respond(JsonReply(WriteBindOutcome(outcome)));
      });
}

std::string Routes::Inspect(const std::string& only_node) const {
  std::string error = informers_.WhyNotReady();
  std::vector<InspectedNode> inspected;
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const Node* node : error.empty() ? ledger.Nodes() : std::vector<const Node*>()) {
      if (only_node.empty() ? node->cards.empty() : node->name != only_node) continue;
      inspected.push_back(gpuslice::Inspect(ledger, *node, node->units.gpushare));
    }
  });
  if (error.empty() && !only_node.empty() && inspected.empty()) {
    error = "there is no such node; leave its name out to list them";
  }
  JsonArray nodes;
  for (const InspectedNode& node : inspected) nodes.push_back(ToInspectJson(node));
  JsonObject reply;
  reply["nodes"] = std::move(nodes);
  if (!error.empty()) reply["error"] = error;
  return ToText(std::move(reply));
}

http::Response Routes::Get(const std::string& path) const {
  if (path == kInspect) return JsonReply(Inspect(""));
  if (path.starts_with(kInspectNode)) return JsonReply(Inspect(path.substr(kInspectNode.size())));
  if (path == http::kMetricsRoute) return telemetry_.Scrape();
  if (path == "/version") return {.body = std::string(Version())};
  if (auto probed = http::AnswerProbe(path, [this] { return informers_.WhyNotReady(); }))
    return std::move(*probed);
  return {.status = 404,
          .body = "no such route; kube-scheduler's urlPrefix must end in /gpushare-scheduler\n"};
}

}  // namespace gpuslice::scheduler
