#include "scheduler/extender/claim_client.h"

#include "api/dra/claim.h"

namespace gpuslice::scheduler {
namespace {

constexpr Duration kClaimCallTimeout = std::chrono::seconds(5);
constexpr Duration kStaleAllocationInterval = std::chrono::seconds(2);

}  // namespace

// NOLINTBEGIN(misc-no-recursion): each of these goes on with the next claim when a reply comes.

void ClaimClient::ReadUnknown(const Pod& pod, Done done) {
  Read(pod.ns, ClaimsToRead(pod, /*also_ours=*/false), std::make_shared<Turn::element_type>(),
       std::move(done));
}

void ClaimClient::TakeTurn(const Pod& pod, std::function<void(Result<Turn>)> then) {
  const std::vector<std::string> names = ClaimsToRead(pod, /*also_ours=*/true);
  Waiter waiter;
  for (const std::string& name : names) waiter.keys.push_back(pod.ns + "/" + name);
  waiter.start = [this, ns = pod.ns, names, keys = waiter.keys, then = std::move(then)] {
    const Turn turn(new Turn::element_type,
                    [client = std::weak_ptr(self_), keys](const Turn::element_type* claims) {
                      delete claims;
                      if (const auto alive = client.lock()) (*alive)->StartWaiters(keys);
                    });
    Read(ns, names, turn, [turn, then](const Result<>& read) {
      then(read ? Result<Turn>(turn) : std::unexpected(read.error()));
    });
  };
  {
    const std::scoped_lock lock(mutex_);
    waiters_.push_back(std::move(waiter));
  }
  StartWaiters({});
}

void ClaimClient::StartWaiters(const std::vector<std::string>& freed) {
  std::list<Waiter> starting;
  {
    const std::scoped_lock lock(mutex_);
    for (const std::string& key : freed) in_turn_.erase(key);
    for (auto next = waiters_.begin(); next != waiters_.end();) {
      const auto waiter = next++;
      if (std::ranges::any_of(waiter->keys, [&](const std::string& key) { return in_turn_.contains(key); }))
        continue;
      in_turn_.insert_range(waiter->keys);
      starting.splice(starting.end(), waiters_, waiter);
    }
  }
  for (const Waiter& waiter : starting) waiter.start();
}

void ClaimClient::Move(const Pod& pod, const Turn& turn, decltype(Booked::claims) cards_by_claim, Done done) {
  if (cards_by_claim.empty()) {
    done({});
    return;
  }
  const auto [name, cards] = *cards_by_claim.begin();
  cards_by_claim.erase(name);
  Reallocate(
      kube::RefTo(pod), (*turn)[name], cards,
      [this, pod, turn, name, rest = std::move(cards_by_claim),
       done = std::move(done)](const Result<>& moved) {
        if (moved) {
          Move(pod, turn, rest, done);
        } else {
          done(std::unexpected(moved.error().Within("cannot give its cards to the claim " + name + ": ")));
        }
      });
}

void ClaimClient::Deallocate(const Pod& pod, const Turn& turn, const std::function<void()>& then) {
  if (turn->empty()) {
    then();
    return;
  }
  const Json object = std::move(turn->extract(turn->begin()).mapped());
  const Claim claim = dra::ReadClaim(object);
  bool is_its_alone =
      !claim.node.empty() &&
      std::ranges::all_of(claim.reserved_for, [&](const std::string& uid) { return uid == pod.uid; });
  cache_.WithLedger(
      [&](const Ledger& ledger) { is_its_alone = is_its_alone && ledger.IsClaimUnused(claim, pod); });
  if (is_its_alone) {
    Reallocate(kube::RefTo(pod), object, {},
               [this, pod, turn, then](const Result<>&) { Deallocate(pod, turn, then); });
  } else {
    Deallocate(pod, turn, then);
  }
}

void ClaimClient::Tick() {
  if (Clock::now() < next_sweep_) return;
  next_sweep_ = Clock::now() + kStaleAllocationInterval;
  for (const Pod& pod : cache_.RefusedPodsWithAllocations(Clock::now())) {
    TakeTurn(pod, [this, pod](const Result<Turn>& turn) {
      if (turn && cache_.IsRefused(pod.uid)) Deallocate(pod, *turn, [] {});
    });
  }
}

// Without the watch, the ledger would never hear that a claim has gone.
std::vector<std::string> ClaimClient::ClaimsToRead(const Pod& pod, bool also_ours) {
  std::vector<std::string> names;
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const PodClaim& entry : ledger.FollowsClaims() ? ClaimsOf(pod) : std::span<const PodClaim>()) {
      if (entry.claim.empty() || std::ranges::contains(names, entry.claim)) continue;
      const Claim* known = ledger.FindClaim(pod.ns, entry.claim);
      if (known == nullptr || (also_ours && !known->requests.empty())) names.push_back(entry.claim);
    }
  });
  return names;
}

void ClaimClient::Read(const std::string& ns, std::vector<std::string> names, const Turn& into, Done done) {
  if (names.empty()) {
    done({});
    return;
  }
  const std::string name = std::move(names.back());
  names.pop_back();
  client_.Send(
      kube::GetResourceClaim(ns, name, kClaimCallTimeout),
      [this, ns, name, rest = std::move(names), into, done = std::move(done)](const kube::Reply& reply) {
        Result<Json> claim = Take(reply);
        if (!claim) {
          done(std::unexpected(claim.error().Within("cannot read the pod's claim " + name + ": ")));
          return;
        }
        (*into)[name] = Detached(*claim);
        Read(ns, rest, into, done);
      });
}

// NOLINTEND(misc-no-recursion)

// During a change of leader, another instance may have bound the pod. No kubelet prepares a claim while it is
// cleared, so the pod is read then, and one that is bound gets its cards back.
void ClaimClient::Reallocate(const kube::Ref& pod, const Json& claim, const std::vector<ClaimedCard>& cards,
                             const Done& done) {
  const auto allocate = [this, claim, cards, done](const std::string& version, const kube::Reply& reply) {
    const bool is_unbound = reply ? TextAt(ParseJson(*reply).value_or(nullptr), "spec", "nodeName").empty()
                                  : reply.error().status == 404;
    if (!is_unbound) {
      Json restored = claim;
      restored.set_at_pointer("/metadata/resourceVersion", Json(version));
      Write(restored, [done](const Result<Json>&) {
        done(FailedError("the pod has been bound meanwhile, or cannot be read"));
      });
    } else if (cards.empty()) {
      done({});
    } else {
      Write(dra::WithAllocation(claim, cards, version),
            [done](const Result<Json>& set) { done(set.transform([](const Json&) {})); });
    }
  };
  Write(dra::WithoutAllocation(claim), [this, pod, allocate, done](const Result<Json>& cleared) {
    if (cleared) {
      client_.Send(kube::GetPod(pod, kClaimCallTimeout),
                   std::bind_front(allocate, TextAt(*cleared, "metadata", "resourceVersion")));
    } else {
      done(std::unexpected(cleared.error()));
    }
  });
}

// It fails if the claim has changed since that version.
void ClaimClient::Write(const Json& claim, std::function<void(Result<Json>)> then) {
  const std::string path = kube::ResourceGroupPath(TextAt(claim, "metadata", "namespace"), "resourceclaims",
                                                   TextAt(claim, "metadata", "name"));
  client_.Send(
      {.method = "PUT", .path = path + "/status", .body = ToText(claim), .timeout = kClaimCallTimeout},
      [this, then = std::move(then)](const kube::Reply& reply) { then(Take(reply)); });
}

Result<Json> ClaimClient::Take(const kube::Reply& reply) {
  Result<Json> object = kube::DocumentIn(reply);
  if (!object) return object;
  Claim claim = dra::ReadClaim(*object);
  cache_.WithLedger([&](Ledger& ledger) { ledger.PutClaimIfNewer(std::move(claim)); });
  return object;
}

}  // namespace gpuslice::scheduler
