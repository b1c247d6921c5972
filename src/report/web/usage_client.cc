#include "report/web/usage_client.h"

#include <fmt/format.h>

#include "base/text.h"

namespace gpuslice::report {
namespace {

void ApplyTimes(const NodeUse& use, CardView& view) {
  if (const auto card = use.busy_ratios.find(view.card.id); card != use.busy_ratios.end())
    view.busy_ratio = card->second;
  for (const GpuTime& time : use.times) {
    const auto slice = std::ranges::find(view.slices, time.pod_uid, &PodSlice::uid);
    if (time.card != view.card.id || slice == view.slices.end()) continue;
    slice->time = Together(slice->time, time);
  }
}

void Apply(const NodeUse& use, NodeView& node) {
  for (CardView& view : node.cards) {
    if (const auto card = use.cards.find(view.card.id); card != use.cards.end()) view.used = card->second;
    ApplyTimes(use, view);
    for (const ContainerUse& container : use.containers) {
      const auto slice = std::ranges::find(view.slices, container.pod_uid, &PodSlice::uid);
      if (container.card != view.card.id || slice == view.slices.end()) continue;
      slice->used = slice->used.value_or(Bytes()) + container.used;
      slice->peak = slice->peak.value_or(Bytes()) + container.peak;
    }
  }
}

// Each call in flight holds it, and the last to end delivers the status.
class Round : public std::enable_shared_from_this<Round> {
 public:
  Round(kube::Client& client, Status status, const AgentPath& path_of, Duration patience,
        std::function<void(Status)> done)
      : client_(client),
        status_(std::move(status)),
        deadline_(Clock::now() + patience),
        done_(std::move(done)) {
    for (NodeView& node : status_.nodes) {
      if (std::string path = path_of(node); !path.empty()) agents_.emplace_back(&node, std::move(path));
    }
  }
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round() {
    if (answered_ < agents_.size()) {
      status_.notes.push_back(fmt::format("memory in use is not known on {}: {}",
                                          Counted(agents_.size() - answered_, "node"),
                                          refusal_.empty() ? "no answer came from the agent" : refusal_));
    }
    done_(std::move(status_));
  }

  void AskNext() {
    const std::size_t turn = next_++;
    const auto left = std::chrono::ceil<Duration>(deadline_ - Clock::now());
    if (turn >= agents_.size() || left.count() <= 0) return;
    client_.Send(UsageCall(agents_[turn].second, left),
                 [self = shared_from_this(), turn](const kube::Reply& reply) {
                   self->Take(reply, *self->agents_[turn].first);
                 });
  }

 private:
  void Take(const kube::Reply& reply, NodeView& node) {
    if (const auto use = reply ? ReadUse(*reply, node.name) : std::nullopt) {
      Apply(*use, node);
      ++answered_;
    }
    if (reply || reply.error().status != 403) {
      AskNext();
    } else {
      refusal_ = kube::Describe(reply.error());
    }
  }

  kube::Client& client_;
  Status status_;
  const Time deadline_;
  const std::function<void(Status)> done_;
  std::vector<std::pair<NodeView*, std::string>> agents_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> answered_ = 0;
  std::string refusal_;  // Written on the client's thread alone.
};

}  // namespace

kube::Call UsageCall(const std::string& agent_path, Duration timeout) {
  return {.path = agent_path + kUsageRoute, .timeout = timeout, .most_bytes = std::size_t{4} << 20};
}

void AddUse(kube::Client& client, Status status, const AgentPath& path_of, Duration patience,
            std::function<void(Status)> done) {
  constexpr int kAtOnce = 50;
  const auto round = std::make_shared<Round>(client, std::move(status), path_of, patience, std::move(done));
  for (int i = 0; i < kAtOnce; ++i) round->AskNext();
}

}  // namespace gpuslice::report
