#include "simulation/kubelet.h"

#include <fmt/format.h>

#include "base/text.h"
#include "simulation/claim_files.h"
#include "simulation/mig_cards.h"

namespace gpuslice::simulation {
namespace {

constexpr const char* kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";

std::map<std::string, const Kubelet*>& KubeletsByNode() {
  static std::map<std::string, const Kubelet*> kubelets;
  return kubelets;
}

}  // namespace

Kubelet::Kubelet(std::string node, Gibibytes cards, bool lists_ended_pods, Store& store)
    : node_(std::move(node)), cards_(std::move(cards)), lists_ended_pods_(lists_ended_pods), store_(store) {
  KubeletsByNode()[node_] = this;
  store_.PatchNode(node_, JsonObject{{"kind", "Node"}});
  Start();
  StartAgent();
}

Kubelet::~Kubelet() {
  KubeletsByNode().erase(node_);
  LoseAllClaimFiles(node_);
  LoseInstancesAndRecords();
}

void Kubelet::Start() {
  is_up_ = true;
  ReportOffers();
  store_.WhenUp(process_, World().Between(50ms, 600ms), [this] {
    World().Note(node_ + "'s kubelet lists its pods");
    // UIDs count up, so this is the order of creation, as the kubelet's is.
    for (const auto& [uid, pod] : store_.pods()) {
      if (pod->node == node_) inbox_.emplace_back(pod, false);
    }
    for (const auto& [uid, admitted] : std::map(admitted_)) {
      if (!store_.Find(uid)) End(uid, "Failed");
    }
    feed_ = std::make_unique<Feed>(
        store_, store_.log().size(),
        [this](const Change& change) { return change.after && change.after->node == node_; },
        [this](const Change& change) {
          inbox_.emplace_back(change.after, change.is_removal);
          if (wake_) std::exchange(wake_, nullptr)();
        });
    sync_loop_.emplace([this] {
      while (true) {
        for (; !inbox_.empty(); inbox_.pop_front()) Handle(inbox_.front().first, inbox_.front().second);
        wake_ = Task::Waker();
        Task::Wait();
      }
    });
  });
}

void Kubelet::Stop(Duration length) {
  sync_loop_.reset();
  feed_.reset();
  process_.Renew();
  is_up_ = is_registered_ = false;
  newcomer_.clear();
  known_.clear();
  rejected_.clear();
  to_prepare_.clear();
  inbox_.clear();
  wake_ = nullptr;
  awaiting_reply_ = nullptr;
  process_.After(length, [this] { Start(); });
}

void Kubelet::StartAgent() {
  World().Note(node_ + "'s agent starts");
  agent_ = std::make_unique<AgentProcess>(node_, cards_, std::to_string(boots_), containers_, [this] {
    Register();
    TendClaims();
  });
}

void Kubelet::StopAgent(Duration length) {
  if (!agent_) return;
  agent_.reset();
  is_registered_ = is_in_dra_call_ = false;
  if (awaiting_reply_) std::exchange(awaiting_reply_, nullptr)(FailedError("EOF"));
  if (is_up_) ReportOffers();
  machine_.After(length, [this] { StartAgent(); });
}

void Kubelet::Crash(Duration length) {
  World().Fault("kubelet crash", node_, length);
  Stop(length);
}

void Kubelet::CrashAgent(Duration length) {
  World().Fault("agent crash", node_, length);
  StopAgent(length);
}

void Kubelet::Reboot(Duration length) {
  World().Fault("reboot", node_, length + 2s);
  Stop(length);
  StopAgent(length + World().Between(0ms, 2s));
  LoseCdiSpecs(node_);
  LoseInstances(cards_);
  ++boots_;
  for (auto& [uid, admitted] : admitted_) admitted.is_running = false;
}

void Kubelet::StallWatch(Duration length) {
  World().Fault("kubelet late", node_, length);
  if (feed_) feed_->Stall(length);
}

// The real agent, too, waits for a call in flight before it listens anew.
void Kubelet::Register() {
  if (!is_up_ || is_registered_ || agent_->IsAllocating()) return;
  agent_->BeforeRegistering();
  is_registered_ = true;
  World().Note(node_ + "'s agent registers");
  ReportOffers();
}

void Kubelet::ReportOffers() {
  store_.WhenUp(process_, World().Between(10ms, 1s), [this] {
    int memory = 0;
    for (const auto& [id, size] : cards_) memory += size;
    const JsonObject amounts = {{kGpus, std::to_string(is_registered_ ? 256 * cards_.size() : 0)},
                                {kGpushareMemory, std::to_string(is_registered_ ? memory : 0)}};
    store_.PatchNode(node_, JsonObject{{"status", JsonObject{{"allocatable", amounts}}}});
  });
}

void Kubelet::Handle(const PodVersion& pod, bool is_removal) {
  const std::string& uid = pod->uid;
  if (is_removal) {
    known_.erase(uid);
    End(uid, "Failed");
    return;
  }
  const bool is_new = known_.insert_or_assign(uid, pod).second;
  if (is_new && !HasEnded(*pod) && !exited_.contains(uid)) Admit(*pod);
  if (is_new && HasEnded(*pod)) End(uid, pod->phase);
  if (is_new) ReportPhase(uid);
  if (!pod->is_deleting) return;
  process_.After(World().Between(10ms, 2s), [this, uid] {
    End(uid, "Failed");
    store_.WhenUp(process_, World().Between(1ms, 300ms), [this, uid] { store_.Remove(uid); });
  });
}

void Kubelet::Admit(const ApiPod& pod) {
  if (const auto found = admitted_.find(pod.uid); found != admitted_.end() && found->second.is_running)
    return;
  if (pod.shape.has_claim) {
    to_prepare_[pod.uid] = World().now();
    return;
  }
  if (tried_.insert(pod.uid).second) newcomer_ = pod.uid;
  Cards cards;
  Result<> outcome;
  for (std::size_t position = 0; position < pod.shape.gibibytes.size(); ++position) {
    for (const auto& [resource, count] : DevicesOf(pod.shape, position)) {
      if (outcome) outcome = AllocateFor(pod, position, resource, count, cards);
    }
  }
  newcomer_.clear();
  // The kubelet checks CPU and memory only after it has called Allocate.
  if (outcome && World().Chance(5)) outcome = FailedError("OutOfcpu");
  World().Note(fmt::format("{} admits {}:{}", node_, pod.uid,
                           outcome ? ToString(cards) : " no, " + outcome.error().Text()));
  if (exited_.contains(pod.uid)) return;
  ++admissions_;
  if (outcome) {
    containers_.Add(pod.uid, pod.shape, cards);
    admitted_[pod.uid] = {.shape = pod.shape, .cards = std::move(cards)};
    for (const agent::StoredReply& reply : checkpoint_.replies) {
      if (reply.pod_uid == pod.uid) admitted_[pod.uid].device = ValueOf(reply.variables, kVisibleDevices);
    }
    process_.After(World().Between(10ms, 1s), [this, uid = pod.uid] {
      if (admitted_.contains(uid)) admitted_[uid].is_running = true;
    });
  } else {
    admitted_.erase(pod.uid);
    rejected_.insert(pod.uid);
  }
}

Result<> Kubelet::AllocateFor(const ApiPod& pod, std::size_t position, const std::string& resource,
                              std::int64_t count, Cards& cards) {
  if (!is_registered_) return FailedError("no healthy devices present");
  // It frees ended pods' devices now, so until then the checkpoint still has them.
  std::erase_if(checkpoint_.replies, [&](const agent::StoredReply& reply) {
    return exited_.contains(reply.pod_uid) || rejected_.contains(reply.pod_uid);
  });
  const std::string container = ContainerName(position);
  auto stored = std::ranges::find_if(checkpoint_.replies, [&](const agent::StoredReply& reply) {
    return reply.pod_uid == pod.uid && reply.container == container && reply.resource == resource;
  });
  if (stored == checkpoint_.replies.end()) {
    Result<agent::Delivery> delivery;
    awaiting_reply_ = [&delivery, wake = Task::Waker()](Result<agent::Delivery> reply) {
      delivery = std::move(reply);
      wake();
    };
    last_allocate_ = World().now();
    const std::weak_ptr<int> asker = process_.token();
    agent_->Allocate(
        {.resource = resource, .count = count, .is_cancelled = [asker] { return asker.expired(); }},
        [this, asker](Result<agent::Delivery> reply) {
          if (asker.expired()) return;
          if (!reply && !newcomer_.empty()) refused_(reply.error().Text());
          std::exchange(awaiting_reply_, nullptr)(std::move(reply));
        });
    Task::Wait();
    if (!delivery) return std::unexpected(delivery.error());
    Task::Pause(World().Between(0ms, 5ms));
    stored = checkpoint_.replies.insert(
        checkpoint_.replies.end(),
        {.pod_uid = pod.uid, .container = container, .resource = resource, .variables = delivery->variables});
  }
  const char* variable = pod.shape.is_isolated ? agent::kInstancesVariable : kVisibleDevices;
  cards[container].insert_range(Split(ValueOf(stored->variables, variable), ','));
  return {};
}

// The real kubelet makes these calls from each pod's own worker, beside the admission of others.
// This model makes one at a time, so a call that waits for a pod that has gone holds up the others.
void Kubelet::TendClaims() {
  const auto has_gone = [&](const auto& entry) { return !store_.Find(entry.first); };
  if (is_in_dra_call_ && std::ranges::any_of(claims_in_use_, has_gone)) last_allocate_ = World().now();
  if (!is_registered_ || is_in_dra_call_) return;
  std::erase_if(to_prepare_, [&](const auto& entry) { return exited_.contains(entry.first); });
  for (const auto& [uid, claim] : claims_in_use_) {
    if (!exited_.contains(uid)) continue;
    is_in_dra_call_ = true;
    agent_->Unprepare(claim, [this, uid] {
      is_in_dra_call_ = false;
      claims_in_use_.erase(uid);
    });
    return;
  }
  const auto next = std::ranges::min_element(to_prepare_, {}, [](const auto& entry) { return entry.second; });
  if (next == to_prepare_.end() || next->second > World().now()) return;
  next->second = World().now() + 10s;
  Prepare(*known_.at(next->first));
}

void Kubelet::Prepare(const ApiPod& pod) {
  const auto claim = store_.claims().find(pod.uid);
  if (store_.IsDown() || claim == store_.claims().end() || claim->second.node.empty()) return;
  // Kubernetes' controller reserves a claim for a pod that is bound.
  store_.EditClaim(pod.uid, [](ApiClaim& edited) { edited.is_reserved = true; });
  is_in_dra_call_ = true;
  const kube::Ref ref =
      claims_in_use_[pod.uid] = {.ns = pod.shape.team, .name = pod.uid, .uid = "claim-" + pod.uid};
  agent_->Prepare(
      ref, [this, uid = pod.uid, shape = pod.shape, asker = process_.token()](std::set<std::string> ids) {
        is_in_dra_call_ = false;
        if (asker.expired() || ids.empty() || exited_.contains(uid)) return;
        const Cards cards = {{ContainerName(0), std::move(ids)}};
        World().Note(fmt::format("{} starts {}:{}", node_, uid, ToString(cards)));
        to_prepare_.erase(uid);
        ++admissions_;
        containers_.Add(uid, shape, cards);
        admitted_[uid] = {.shape = shape, .cards = cards, .is_running = true};
        ReportPhase(uid);
      });
}

void Kubelet::Finish(const std::string& uid) {
  if (admitted_.contains(uid) && admitted_[uid].is_running) End(uid, "Succeeded");
}

void Kubelet::End(const std::string& uid, const std::string& phase) {
  admitted_.erase(uid);
  if (exited_.emplace(uid, phase).second && known_.contains(uid)) ReportPhase(uid);
}

void Kubelet::ReportPhase(const std::string& uid) {
  store_.WhenUp(process_, World().Between(5ms, World().Chance(90) ? 100ms : 2s), [this, uid] {
    store_.Edit(uid, [&](ApiPod& pod) {
      if (HasEnded(pod)) return;
      if (admitted_.contains(uid)) pod.phase = "Running";
      if (exited_.contains(uid)) pod.phase = exited_[uid];
      if (rejected_.contains(uid)) pod.phase = "Failed";
    });
  });
}

Result<std::vector<agent::ListedPod>> Kubelet::ListPods() const {
  if (!is_up_) return FailedError("the kubelet is down");
  if (World().Chance(2)) return FailedError("rate limited");
  std::vector<agent::ListedPod> pods;
  for (const auto& [uid, pod] : known_) {
    const bool has_ended = exited_.contains(uid) || rejected_.contains(uid);
    if (has_ended && !lists_ended_pods_) continue;
    agent::ListedPod& listed = pods.emplace_back(pod->shape.team, pod->name);
    for (std::size_t position = 0; position < pod->shape.gibibytes.size(); ++position) {
      if (!IsInit(pod->shape, position)) listed.containers[ContainerName(position)];
    }
    for (const agent::StoredReply& reply : checkpoint_.replies) {
      if (!has_ended && reply.pod_uid == uid && listed.containers.contains(reply.container))
        listed.containers[reply.container].insert(reply.resource);
    }
  }
  return pods;
}

}  // namespace gpuslice::simulation

// In place of agent/deviceplugin/kubelet.cc.
namespace gpuslice::agent {

Result<std::vector<ListedPod>> ListKubeletPods(const std::string& socket) {
  simulation::Task::Pause(simulation::World().Between(Duration(0), Duration(5)));
  return simulation::KubeletsByNode().at(socket)->ListPods();
}

Result<Checkpoint> ReadCheckpoint(const std::string& device_plugin_folder) {
  return simulation::KubeletsByNode().at(device_plugin_folder)->checkpoint();
}

Result<> RegisterWithKubelet(const std::string& /*device_plugin_folder*/, const std::string& /*socket*/,
                             const std::string& /*resource*/) {
  return FailedError("the model kubelet has no socket");
}

}  // namespace gpuslice::agent
