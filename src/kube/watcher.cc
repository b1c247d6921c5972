#include "kube/watcher.h"

#include <random>

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::kube {
namespace {

using namespace std::chrono_literals;

// 410 is a version that the server has forgotten. "Too large" is one that it never had: etcd was restored.
bool NeedsNewList(const Failure& failure) {
  return failure.status == 410 || failure.message.contains("Too large resource version");
}

}  // namespace

Revision ToRevision(std::string_view version) {
  return static_cast<Revision>(ParseInteger(version).value_or(0));
}

Watcher::Watcher(std::shared_ptr<Login> login, Collection collection, std::chrono::seconds watch_length,
                 Subscriber subscriber)
    : collection_(std::move(collection)),
      watch_length_(watch_length),
      subscriber_(std::move(subscriber)),
      why_not_loaded_("still listing " + collection_.resource),
      client_(std::move(login)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Watcher::~Watcher() {
  thread_.RequestStop();
  client_.Stop();
}

std::string Watcher::WhyNotLoaded() const {
  const std::scoped_lock lock(mutex_);
  return why_not_loaded_;
}

void Watcher::Run(const std::stop_token& stop) {
  std::minstd_rand random(RandomSeed());
  Duration pause = 0ms;
  while (Sleep(stop, pause)) {
    const Time started = Clock::now();
    const bool listing = version_.empty();
    const auto outcome = listing ? Load() : Watch();
    if (stop.stop_requested()) return;
    // The jitter keeps a cluster's agents from returning all at once.
    const Duration backoff(std::uniform_int_distribution(500, 1000)(random));
    refused_ = !outcome && (outcome.error().status == 403 || outcome.error().status == 404);
    if (outcome) {
      last_heard_ = Clock::now();
      trouble_.Clear();
      pause = listing || Clock::now() - started > 1s ? 0ms : backoff;
    } else if (!listing && NeedsNewList(outcome.error())) {
      version_.clear();
      pause = backoff / 4;
    } else {
      Report((listing ? "cannot list " : "cannot watch ") + collection_.resource + ": " +
             Describe(outcome.error()));
      pause = std::max(refused_ ? 5 * backoff : backoff, outcome.error().retry_after);
    }
  }
}

void Watcher::Report(const std::string& problem) {
  if (!refused_ || !collection_.is_optional) trouble_.Report(problem);
  const std::scoped_lock lock(mutex_);
  if (!why_not_loaded_.empty()) why_not_loaded_ = problem;
}

std::expected<void, Failure> Watcher::Load() {
  const auto version = List(client_, collection_, 60s, subscriber_.list_started, subscriber_.listed);
  if (!version) return std::unexpected(version.error());
  version_ = version->empty() ? "0" : *version;
  subscriber_.list_ended(ToRevision(version_));
  const std::scoped_lock lock(mutex_);
  why_not_loaded_.clear();
  return {};
}

std::expected<void, Failure> Watcher::Watch() {
  constexpr std::chrono::seconds kMostSilence(70);
  const Time started = Clock::now();
  std::optional<Failure> failure;
  const Reply reply =
      client_.Do({.path = PathOf(collection_) + "&watch=true&allowWatchBookmarks=true&timeoutSeconds=" +
                          std::to_string(watch_length_.count()) + "&resourceVersion=" + UrlEncode(version_),
                  .timeout = watch_length_ + 3s,
                  .most_silence = kMostSilence,
                  .on_line = [&](std::string_view line) {
                    failure = Deliver(line);
                    return !failure;
                  }});
  if (failure) return std::unexpected(*failure);
  // A server sends no bookmark while nothing of the kind changes, so silence alone is no failure.
  const bool was_silent = Clock::now() - std::max(started, last_heard_.load()) >= kMostSilence;
  if (!reply && !was_silent) return std::unexpected(reply.error());
  return {};
}

std::optional<Failure> Watcher::Deliver(std::string_view line) {
  const auto event = ParseJson(line);
  // Resuming would only bring the same line again.
  if (!event) return Failure{.status = 410, .message = "an event is " + event.error().Text()};
  const std::string type = TextAt(*event, "type");
  const Json& object = At(*event, "object");
  if (type == "ERROR") {
    return Failure{.status = static_cast<int>(IntegerOf(At(object, "code")).value_or(500)),
                   .message = TextAt(object, "message"),
                   .retry_after = std::chrono::seconds(std::clamp<std::int64_t>(
                       IntegerOf(At(object, "details", "retryAfterSeconds")).value_or(0), 0, 300))};
  }
  last_heard_ = Clock::now();
  trouble_.Clear();
  std::string version = TextAt(object, "metadata", "resourceVersion");
  if (const Revision revision = ToRevision(version); revision != 0 && revision <= ToRevision(version_))
    return std::nullopt;
  version_ = std::move(version);
  if (type == "ADDED" || type == "MODIFIED") subscriber_.put(object, ToRevision(version_));
  if (type == "DELETED") subscriber_.removed(object, ToRevision(version_));
  return std::nullopt;
}

}  // namespace gpuslice::kube
