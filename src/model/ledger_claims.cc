// The part of Ledger that keeps ResourceClaims, and counts each for one of its pods.

#include "model/ledger.h"

namespace gpuslice {
namespace {

std::string ClaimKey(const std::string& ns, const std::string& name) { return ns + "/" + name; }

// Whether the pods of the two would be joined alike.
bool AreJoinedAlike(const Claim& a, const Claim& b) {
  return std::tie(a.uid, a.requests, a.flaw, a.node, a.allocation) ==
         std::tie(b.uid, b.requests, b.flaw, b.node, b.allocation);
}

}  // namespace

void Ledger::EndClaimList(Revision revision) {
  claim_revision_ = std::max<Revision>(revision, 1);
  std::vector<std::string> missing;
  for (const auto& [key, kept] : claims_) {
    if (kept.list != claim_list_ && kept.claim.revision <= revision) missing.push_back(key);
  }
  for (const std::string& key : missing) {
    claims_.erase(key);
    RejoinUsersOf(key);
  }
}

void Ledger::PutClaim(Claim claim, Revision revision) {
  claim_revision_ = std::max(claim_revision_, revision);
  const std::string key = ClaimKey(claim.ns, claim.name);
  KeptClaim& kept = claims_[key];
  kept.list = claim_list_;
  if (claim.revision < kept.claim.revision) return;
  if (claim.uid != kept.claim.uid) kept.allowed.clear();
  const Claim was = std::exchange(kept.claim, std::move(claim));
  const AllowedCards allowed_before = kept.allowed;
  if (const Node* node = FindNode(kept.claim.node)) LearnAllowedCards(kept.claim, *node, kept.allowed);
  if (!AreJoinedAlike(was, kept.claim) || kept.allowed != allowed_before) RejoinUsersOf(key);
}

void Ledger::RemoveClaim(const std::string& ns, const std::string& name, Revision revision) {
  claim_revision_ = std::max(claim_revision_, revision);
  const Claim* known = FindClaim(ns, name);
  if (known == nullptr || known->revision > revision) return;
  claims_.erase(ClaimKey(ns, name));
  RejoinUsersOf(ClaimKey(ns, name));
}

// One that the watch has passed, and that the ledger lacks, has been deleted.
void Ledger::PutClaimIfNewer(Claim claim) {
  if (claim.revision > claim_revision_ || FindClaim(claim.ns, claim.name) != nullptr)
    PutClaim(std::move(claim), 0);
}

const Claim* Ledger::FindClaim(const std::string& ns, const std::string& name) const {
  const auto found = claims_.find(ClaimKey(ns, name));
  return found != claims_.end() ? &found->second.claim : nullptr;
}

Pod Ledger::WithClaims(const Pod& pod, std::size_t variant) const {
  const auto view_of = [&](const PodClaim& entry) -> ClaimView {
    const std::string key = ClaimKey(pod.ns, entry.claim);
    const auto kept = claims_.find(key);
    if (kept == claims_.end()) return {};
    const auto users = claim_users_.find(key);
    const std::string_view first =
        users != claim_users_.end() ? std::string_view(users->second.counted_for) : "";
    const bool is_counted_elsewhere = !first.empty() && first != pod.uid;
    const Pod* other = is_counted_elsewhere ? FindPod(std::string(first)) : nullptr;
    const auto divides = [&](const PodClaim& it) {
      return it.claim == entry.claim && NamesSingleRequests(it);
    };
    return {.claim = &kept->second.claim,
            .is_counted_elsewhere = is_counted_elsewhere,
            .is_divided = other != nullptr && kept->second.claim.requests.size() > 1 &&
                          std::ranges::any_of(ClaimsOf(*other), divides),
            .allowed = &kept->second.allowed};
  };
  return JoinClaims(pod, view_of, variant);
}

void Ledger::SetVariant(const std::string& uid, std::size_t variant) {
  const Pod* pod = FindPod(uid);
  if (pod == nullptr || pod->variant == variant) return;
  Touched touched;
  PutAgain(WithClaims(*pod, variant), touched);
  NoteGains(touched);
}

// The other pods of the same scheduler come through the binder, which takes them one at a time.
bool Ledger::IsClaimUnused(const Claim& claim, const Pod& asker) const {
  const auto is_unplaced = [&](const std::string& uid) { return NodesOf(uid).empty(); };
  const auto comes_through_us = [&](const std::string& uid) {
    const Pod* pod = FindPod(uid);
    return uid == asker.uid ||
           (pod != nullptr && pod->claims && pod->claims->scheduler == asker.claims->scheduler);
  };
  const auto users = claim_users_.find(ClaimKey(claim.ns, claim.name));
  return is_unplaced(asker.uid) && std::ranges::all_of(claim.reserved_for, comes_through_us) &&
         (users == claim_users_.end() || std::ranges::all_of(users->second.uids, is_unplaced));
}

void Ledger::ForgetAllowedCards() {
  std::vector<std::string> keys;
  for (auto& [key, kept] : claims_) {
    if (kept.claim.node.empty() && !std::exchange(kept.allowed, {}).empty()) keys.push_back(key);
  }
  for (const std::string& key : keys) RejoinUsersOf(key);
}

void Ledger::NoteClaimUser(const Pod& pod, bool uses) {
  for (const PodClaim& entry : ClaimsOf(pod)) {
    if (entry.claim.empty()) continue;
    std::set<std::string>& uids = claim_users_[ClaimKey(pod.ns, entry.claim)].uids;
    if (uses) {
      uids.insert(pod.uid);
    } else {
      uids.erase(pod.uid);
    }
  }
  NoteClaimsUnsettled(pod);
}

void Ledger::NoteClaimsUnsettled(const Pod& pod) {
  for (const PodClaim& entry : ClaimsOf(pod)) unsettled_claims_.insert(ClaimKey(pod.ns, entry.claim));
}

void Ledger::SettleClaims(Touched& touched) {
  while (!unsettled_claims_.empty()) {
    const auto found = claim_users_.find(unsettled_claims_.extract(unsettled_claims_.begin()).value());
    if (found == claim_users_.end()) continue;
    ClaimUsers& users = found->second;
    if (users.uids.empty()) {
      claim_users_.erase(found);
      continue;
    }
    const std::string first = FirstUserOf(found->first, users);
    const std::string was = std::exchange(users.counted_for, first);
    if (was == first) continue;
    // Those that were joined while it was counted for nobody have it on their books too.
    const std::set<std::string> affected = was.empty() || first.empty() ? users.uids : std::set{was, first};
    for (const std::string& uid : affected) Rejoin(uid, touched);
  }
}

std::string Ledger::FirstUserOf(const std::string& claim, const ClaimUsers& users) const {
  const auto kept = claims_.find(claim);
  if (kept == claims_.end()) return "";
  const Pod* first = nullptr;
  const std::string* booked = nullptr;
  for (const std::string& uid : users.uids) {
    const Pod* pod = FindPod(uid);
    if (pod != nullptr && !pod->node.empty()) {
      if (pod->node == kept->second.claim.node && (first == nullptr || ComesFirstForClaim(*pod, *first)))
        first = pod;
    } else if (!NodesOf(uid).empty() && (booked == nullptr || uid == users.counted_for)) {
      booked = &uid;
    }
  }
  if (first != nullptr) return first->uid;
  return booked != nullptr ? *booked : "";
}

void Ledger::RejoinUsersOf(const std::string& claim) {
  const auto users = claim_users_.find(claim);
  if (users == claim_users_.end()) return;
  Touched touched;
  for (const std::string& uid : std::set(users->second.uids)) Rejoin(uid, touched);
  NoteGains(touched);
}

void Ledger::Rejoin(const std::string& uid, Touched& touched) {
  if (const Pod* pod = FindPod(uid)) PutAgain(*pod, touched);
}

}  // namespace gpuslice
