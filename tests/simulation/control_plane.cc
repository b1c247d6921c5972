#include "simulation/control_plane.h"

#include <fmt/format.h>

#include "placement/score/policies.h"
#include "simulation/claims.h"

namespace gpuslice::simulation {
namespace {

std::string WithNomination(const ApiPod& pod, const std::string& node) {
  if (node.empty()) return pod.json;
  Json nominated = ParseJson(pod.json).value();
  nominated.at("status").as_object()["nominatedNodeName"] = node;
  return ToText(nominated);
}

}  // namespace

ControlPlane::ControlPlane(std::string name, Store& store, std::string policy, scheduler::Options options)
    : name_(std::move(name)), store_(store), policy_(std::move(policy)), options_(std::move(options)) {
  StartExtender();
}

void ControlPlane::StartExtender() {
  World().Note(name_ + " starts");
  scheduler::Extender& extender = extender_.emplace(Network::LoginFor(name_), PolicyNamed(policy_), options_);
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
      store_, store_.log().size(), [](const Change&) { return true; },
      [this](const Change& change) {
        if (change.after) See(change.after, change.is_removal);
        // A node's record stands for its ResourceSlice.
        if (!change.after && (change.is_removal || !change.claim_json.contains("results")))
          RequeueThoseWhoLackDevices();
      });
  for (const auto& [uid, pod] : store_.pods()) See(pod, false);
}

void ControlPlane::StandBy() {
  feed_.reset();
  queue_.clear();
}

void ControlPlane::See(const PodVersion& pod, bool is_removal) {
  if (is_removal || !pod->node.empty() || pod->shape.route != Shape::Route::kExtender) {
    const bool was_queued = queue_.erase(pod->uid) > 0;
    if (pod->shape.cores > 0 && (was_queued || is_removal || HasEnded(*pod))) RequeueThoseWhoLackCpu();
    return;
  }
  const auto [entry, is_new] = queue_.try_emplace(pod->uid);
  Queued& queued = entry->second;
  const bool is_due = is_new || (queued.is_parked && queued.pod->annotations != pod->annotations &&
                                 (queued.was_refused_by_extender || !queued.lacks_devices));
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

void ControlPlane::Ask(const Queued& queued, const std::string& verb, const Json& nodes,
                       const std::function<void(const Json&)>& done) {
  Call(verb,
       fmt::format(R"({{"Pod":{},"NodeNames":{}}})", WithNomination(*queued.pod, queued.nominated),
                   ToText(nodes)),
       done);
}

void ControlPlane::Try(Queued& queued) {
  queued.is_parked = queued.lacks_cpu = queued.lacks_devices = false;
  JsonArray all;
  for (const auto& [name, node] : store_.nodes()) {
    if (queued.pod->shape.cores > 0 && CoresFor(queued, name) <= 0) {
      queued.lacks_cpu = true;
    } else if (!HasDevicesOn(store_, *queued.pod, name)) {
      queued.lacks_devices = true;
    } else {
      all.emplace_back(name);
    }
  }
  queued.was_refused_by_extender = !all.empty();
  if (all.empty()) {
    TakeFilterResult(queued, JsonObject{{"NodeNames", all}});
    return;
  }
  Ask(queued, "filter", all, [this, &queued, turn = queued.turn.token()](const Json& result) {
    if (!turn.expired()) TakeFilterResult(queued, result);
  });
}

void ControlPlane::TakeFilterResult(Queued& queued, const Json& result) {
  const Json& passed = At(result, "NodeNames");
  if (ItemsOf(passed).empty()) {
    // A claim that ties the pod to one node is freed, so that it can have another.
    if (passed.is_array() && queued.lacks_devices && !store_.IsDown() && store_.Find(queued.pod->uid) &&
        store_.Find(queued.pod->uid)->node.empty())
      store_.EditClaim(queued.pod->uid, Deallocate);
    // An error ends a nomination.
    if (!passed.is_array() && !std::exchange(queued.nominated, "").empty()) RequeueThoseWhoLackCpu();
    // Preemption runs after any refusal, and ends a nomination if it finds no candidate.
    const bool is_given_up = !At(result, "FailedAndUnresolvableNodes", queued.nominated).is_null();
    if (passed.is_array() && (queued.lacks_cpu || is_given_up) && !Preempt(queued, result)) {
      BackOff(queued, "preempt failed", false);
      return;
    }
    BackOff(queued, FirstOf({TextAt(result, "Error"), ToText(At(result, "FailedNodes"))}), passed.is_array());
    return;
  }
  std::span<const Json> nodes = ItemsOf(passed);
  std::string node(TextOf(World().OneOf(nodes)));
  if (nodes.size() > 1 && World().Chance(80)) {
    Json scores;
    Ask(queued, "prioritize", passed, [&](const Json& answer) { scores = answer; });
    node = TextAt(
        std::ranges::max(ItemsOf(scores), {}, [](const Json& it) { return IntegerOf(At(it, "Score")); }),
        "Host");
  }
  queued.assumed = node;
  // A pod that waits for a volume is bound after its hold has run out.
  queued.turn.After(World().Between(0ms, World().Chance(95) ? 30ms : 3s),
                    [this, &queued, node] { Bind(queued, node); });
}

int ControlPlane::CoresFor(const Queued& queued, const std::string& node) const {
  int cores = store_.FreeCores(node);
  for (const auto& [uid, other] : queue_) {
    const bool is_kept = other.assumed.empty() ? other.nominated == node &&
                                                     other.pod->shape.priority >= queued.pod->shape.priority
                                               : other.assumed == node;
    const PodVersion now = store_.Find(uid);
    if (&other != &queued && is_kept && now && now->node.empty()) cores -= other.pod->shape.cores;
  }
  return cores;
}

JsonObject ControlPlane::CandidatesFor(const Queued& queued) const {
  JsonObject candidates;
  for (const auto& [name, node] : store_.nodes()) {
    std::vector<PodVersion> lower;
    for (const auto& [uid, pod] : store_.pods()) {
      if (pod->node != name || HasEnded(*pod) || pod->shape.priority >= queued.pod->shape.priority) continue;
      if (pod->shape.cores > 0) lower.push_back(pod);
    }
    const auto needed = static_cast<std::size_t>(std::max(1 - CoresFor(queued, name), 0));
    if (needed == 0 || needed > lower.size() || !HasDevicesOn(store_, *queued.pod, name)) continue;
    std::ranges::stable_sort(lower, {}, [](const PodVersion& pod) { return pod->shape.priority; });
    JsonArray victims;
    for (const PodVersion& pod : std::span(lower).first(needed))
      victims.push_back(JsonObject{{"UID", pod->uid}});
    candidates[name] = JsonObject{{"Pods", victims}};
  }
  return candidates;
}

bool ControlPlane::Preempt(Queued& queued, const Json& result) {
  const auto is_its_victim = [&](const PodVersion& pod) {
    return !queued.nominated.empty() && pod->node == queued.nominated && pod->is_deleting &&
           !HasEnded(*pod) && pod->shape.priority < queued.pod->shape.priority;
  };
  if (At(result, "FailedAndUnresolvableNodes", queued.nominated).is_null() &&
      std::ranges::any_of(std::views::values(store_.pods()), is_its_victim))
    return true;
  const JsonObject candidates = CandidatesFor(queued);
  Json reply = JsonObject();
  if (candidates.empty()) {
    if (!std::exchange(queued.nominated, "").empty()) RequeueThoseWhoLackCpu();
  } else {
    Call("preempt",
         fmt::format(R"({{"Pod":{},"NodeNameToMetaVictims":{}}})", queued.pod->json, ToText(candidates)),
         [&](const Json& answer) { reply = answer; });
  }
  auto kept = MembersOf(At(reply, "NodeNameToMetaVictims"));
  if (kept.empty() || store_.IsDown()) return reply.is_object() && kept.empty();
  const auto& chosen = World().OneOf(kept);
  World().Note(fmt::format("{} nominates {} for {}", name_, std::string(chosen.key()), queued.pod->uid));
  if (!std::exchange(queued.nominated, chosen.key()).empty()) RequeueThoseWhoLackCpu();
  for (const Json& victim : ItemsOf(At(chosen.value(), "Pods"))) store_.Evict(TextAt(victim, "UID"));
  return true;
}

void ControlPlane::RequeueThoseWhoLackCpu() {
  for (auto& [uid, queued] : queue_) {
    if (queued.is_parked && queued.lacks_cpu) Requeue(queued, 0ms);
  }
}

void ControlPlane::RequeueThoseWhoLackDevices() {
  for (auto& [uid, queued] : queue_) {
    if (queued.is_parked && queued.lacks_devices) Requeue(queued, 0ms);
  }
}

void ControlPlane::Bind(Queued& queued, const std::string& node) {
  World().Note(fmt::format("{} binds {} to {}", name_, queued.pod->uid, node));
  if (!AllocateAndReserve(store_, *queued.pod, node)) {
    BackOff(queued, "its claim cannot be allocated", false);
    return;
  }
  const JsonObject order = {{"PodName", queued.pod->name},
                            {"PodNamespace", queued.pod->shape.team},
                            {"PodUID", queued.pod->uid},
                            {"Node", node}};
  Call("bind", ToText(order), [this, &queued, turn = queued.turn.token()](const Json& reply) {
    if (turn.expired() || At(reply, "Error") == "") return;
    // The allocation stays.
    if (!store_.IsDown())
      store_.EditClaim(queued.pod->uid, [](ApiClaim& claim) { claim.is_reserved = false; });
    BackOff(queued, TextAt(reply, "Error"), false);
  });
}

void ControlPlane::BackOff(Queued& queued, const std::string& why, bool is_refused) {
  World().Note(fmt::format("{} fails {}: {}", name_, queued.pod->uid, why));
  if (!std::exchange(queued.assumed, "").empty()) RequeueThoseWhoLackCpu();
  queued.backoff = std::min<Duration>(2 * queued.backoff, 10s);
  queued.not_before = World().now() + queued.backoff;
  // kube-scheduler gives this write up after a few tries.
  if (!store_.IsDown() || World().Chance(50)) {
    store_.WhenUp(life_, 5ms,
                  [this, uid = queued.pod->uid, is_refused, lacks_devices = queued.lacks_devices] {
                    store_.Edit(uid, [&](ApiPod& pod) {
                      pod.is_unschedulable = is_refused && pod.node.empty();
                      pod.lacks_devices = pod.is_unschedulable && lacks_devices;
                    });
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
