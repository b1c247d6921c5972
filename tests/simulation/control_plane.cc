#include "simulation/control_plane.h"

#include <format>

#include "placement/policies.h"

namespace gpuslice::simulation {

ControlPlane::ControlPlane(std::string name, Store& store, std::string policy)
    : name_(std::move(name)), store_(store), policy_(std::move(policy)) {
  StartExtender();
}

void ControlPlane::StartExtender() {
  World().Note(name_ + " starts");
  scheduler::Extender& extender =
      extender_.emplace(Network::LoginFor(name_), PolicyNamed(policy_), scheduler::Preemption::kOn);
  ticking_ = Repeat(100ms, [&extender] { extender.Tick(); });
}

void ControlPlane::CrashExtender(Duration length) {
  if (!extender_) return;
  World().Fault("extender crash", name_, length);
  ticking_ = {};
  extender_.reset();
  for (const auto& [id, done] : std::exchange(calls_, {})) done(nullptr);
  life_.After(length, [this] { StartExtender(); });
}

void ControlPlane::Lead() {
  if (IsLeading()) return;
  World().Note(name_ + " leads");
  feed_ = std::make_unique<Feed>(
      store_, store_.log().size(), [](const Change& change) { return change.after != nullptr; },
      [this](const Change& change) { See(change.after, change.is_removal); });
  for (const auto& [uid, pod] : store_.pods()) See(pod, false);
}

void ControlPlane::StandBy() {
  feed_.reset();
  queue_.clear();
}

void ControlPlane::See(const PodVersion& pod, bool is_removal) {
  if (is_removal || !pod->node.empty() || pod->shape.route != Shape::Route::kExtender) {
    queue_.erase(pod->uid);
    return;
  }
  const auto [entry, is_new] = queue_.try_emplace(pod->uid);
  Queued& queued = entry->second;
  const bool is_due = is_new || (queued.is_parked && queued.pod->annotations != pod->annotations);
  queued.pod = pod;
  if (is_due) Requeue(queued, 0ms);
}

// NOLINTBEGIN(misc-no-recursion): each step only queues the next.
void ControlPlane::Requeue(Queued& queued, Duration wait) {
  queued.is_parked = wait > 0ms;
  queued.turn.Renew();
  queued.turn.After(std::max(wait, std::chrono::ceil<Duration>(queued.not_before - World().now())) +
                        World().Between(0ms, 5ms),
                    [this, &queued] { Try(queued); });
}

void ControlPlane::Try(Queued& queued) {
  queued.is_parked = false;
  const auto ask = [&](const std::string& verb, const Json& nodes) {
    Json reply;
    Call(verb, std::format(R"({{"Pod":{},"NodeNames":{}}})", queued.pod->json, ToText(nodes)),
         [&](const Json& answer) { reply = answer; });
    return reply;
  };
  JsonArray all;
  for (const auto& [name, node] : store_.nodes()) all.emplace_back(name);
  const Json verdict = ask("filter", all);
  const Json& passed = At(verdict, "NodeNames");
  if (ItemsOf(passed).empty()) {
    BackOff(queued, FirstOf({TextAt(verdict, "Error"), ToText(At(verdict, "FailedNodes"))}),
            passed.is_array());
    return;
  }
  std::span<const Json> nodes = ItemsOf(passed);
  std::string node(TextOf(World().OneOf(nodes)));
  if (nodes.size() > 1 && World().Chance(80)) {
    const Json scores = ask("prioritize", passed);
    node = TextAt(
        std::ranges::max(ItemsOf(scores), {}, [](const Json& it) { return IntegerOf(At(it, "Score")); }),
        "Host");
  }
  // A pod that waits for a volume is bound after its hold has run out.
  queued.turn.After(World().Between(0ms, World().Chance(95) ? 30ms : 3s),
                    [this, &queued, node] { Bind(queued, node); });
}

void ControlPlane::Bind(Queued& queued, const std::string& node) {
  World().Note(std::format("{} binds {} to {}", name_, queued.pod->uid, node));
  const JsonObject order = {{"PodName", queued.pod->name},
                            {"PodNamespace", "default"},
                            {"PodUID", queued.pod->uid},
                            {"Node", node}};
  Call("bind", ToText(order), [this, &queued, turn = queued.turn.token()](const Json& reply) {
    if (!turn.expired() && At(reply, "Error") != "") BackOff(queued, TextAt(reply, "Error"), false);
  });
}

void ControlPlane::BackOff(Queued& queued, const std::string& why, bool is_refused) {
  World().Note(std::format("{} fails {}: {}", name_, queued.pod->uid, why));
  queued.backoff = std::min<Duration>(2 * queued.backoff, 10s);
  queued.not_before = World().now() + queued.backoff;
  // kube-scheduler gives this write up after a few tries.
  if (!store_.IsDown() || World().Chance(50)) {
    store_.WhenUp(life_, 5ms, [this, uid = queued.pod->uid, is_refused] {
      store_.Edit(uid, [&](ApiPod& pod) { pod.is_unschedulable = is_refused && pod.node.empty(); });
    });
  }
  Requeue(queued, is_refused ? 5min : 0min);
}

void ControlPlane::Call(const std::string& verb, std::string body,
                        const std::function<void(const Json&)>& done) {
  if (!extender_) {
    done(nullptr);
    return;
  }
  const int id = ++last_call_;
  calls_[id] = done;
  extender_->Handle({.method = "POST", .path = "/gpushare-scheduler/" + verb, .body = std::move(body)},
                    [this, id](const http::Response& response) {
                      calls_.extract(id).mapped()(ParseJson(response.body).value_or(nullptr));
                    });
}
// NOLINTEND(misc-no-recursion)

}  // namespace gpuslice::simulation
