#pragma once

#include "simulation/objects.h"
#include "simulation/timeline.h"

namespace gpuslice::simulation {

using PodVersion = std::shared_ptr<const ApiPod>;

// One write. Its revision is its position in the log plus one.
struct Change {
  Time when;
  PodVersion before;  // Both are null for a node or a claim.
  PodVersion after;   // As it last was, if it has been removed.
  bool is_removal = false;
  std::string node_name;
  std::string node_json;
  std::string claim_json;
};

// What the model API server holds, with every change so far.
class Store {
 public:
  struct Eviction {
    Time when;
    PodVersion victim;
  };

  [[nodiscard]] const std::vector<Change>& log() const { return log_; }
  [[nodiscard]] const std::map<std::string, PodVersion>& pods() const { return pods_; }  // By UID.
  [[nodiscard]] const std::map<std::string, Json>& nodes() const { return nodes_; }
  [[nodiscard]] const std::map<std::string, TeamQuota>& quotas() const { return quotas_; }  // By team.
  [[nodiscard]] PodVersion Find(const std::string& uid) const;
  [[nodiscard]] const std::map<std::string, ApiClaim>& claims() const { return claims_; }  // By name.
  [[nodiscard]] PodVersion Named(std::string_view name) const;
  [[nodiscard]] const std::vector<Eviction>& evictions() const { return evictions_; }
  [[nodiscard]] bool WasEvicted(const std::string& uid) const;
  // The node's cores that no bound pod has asked for.
  [[nodiscard]] int FreeCores(const std::string& node) const;

  // Only before anything watches.
  void AddQuota(const std::string& team, TeamQuota quota) { quotas_[team] = quota; }
  void Create(ApiPod pod) { Commit(nullptr, std::move(pod), false); }
  // These do nothing to a pod that is gone, and an edit that changes nothing is no write.
  void Edit(const std::string& uid, const std::function<void(ApiPod&)>& edit);
  void Remove(const std::string& uid);
  void DeleteGracefully(const std::string& uid);
  void Evict(const std::string& uid);  // For another pod's sake, by us or by kube-scheduler.
  void PatchNode(const std::string& name, const Json& patch);
  void PutClaim(ApiClaim claim);
  void EditClaim(const std::string& name, const std::function<void(ApiClaim&)>& edit);  // As Edit.
  void RemoveClaim(const std::string& name);

  // `changed` is called after each write, for as long as `owner` lives.
  void OnChange(const Lifetime& owner, std::function<void()> changed);

  // While it is down nobody reaches it.
  void GoDown(Duration length) { down_until_ = std::max(down_until_, World().now() + length); }
  [[nodiscard]] bool IsDown() const { return World().now() < down_until_; }
  // A model's own write: after `delay`, or as soon after it as the server is up.
  void WhenUp(const Lifetime& owner, Duration delay, std::function<void()> write);

 private:
  void Commit(PodVersion before, ApiPod pod, bool is_removal);
  void Append(Change change);

  std::vector<Change> log_;
  std::vector<Eviction> evictions_;
  std::map<std::string, PodVersion> pods_;
  std::map<std::string, Json> nodes_;
  std::map<std::string, ApiClaim> claims_;
  std::map<std::string, TeamQuota> quotas_;
  std::vector<std::pair<std::weak_ptr<int>, std::function<void()>>> listeners_;
  Time down_until_;
};

// One watch: it hands over the changes after a revision, in order, each in a step of its own. Every watch has
// its own lag, so they overtake each other and the replies to writes.
class Feed {
 public:
  using Deliver = std::function<void(const Change&)>;

  // `wants` picks the changes. `deliver` may destroy this.
  Feed(Store& store, std::size_t revision, std::function<bool(const Change&)> wants, Deliver deliver);

  void Stall(Duration length) { stalled_until_ = std::max(stalled_until_, World().now() + length); }
  // Sends some changes again, after newer ones.
  void Rewind(std::size_t changes);
  // Sends one again, from about that far back, and none after it to put things right.
  void RepeatOne(std::size_t back);

 private:
  void Schedule();

  Store& store_;
  std::size_t next_;
  const std::function<bool(const Change&)> wants_;
  const Deliver deliver_;
  const Duration lag_ = World().Between(1ms, World().Chance(80) ? 20ms : 300ms);
  Time stalled_until_;
  bool is_scheduled_ = false;
  Lifetime life_;
};

}  // namespace gpuslice::simulation
