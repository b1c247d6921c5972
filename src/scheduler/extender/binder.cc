#include "scheduler/extender/binder.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "base/log.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWriteTimeout = 10s;
constexpr Duration kReadTimeout = 3s;
constexpr Duration kAuditInterval = 5s;
// The API server gives up on a write after 34 s, whether or not anyone still waits for it.
constexpr Duration kLongestWrite = 35s;

// Whether the API server may still be carrying out a write that was reported as failed.
bool MayStillLand(const kube::Failure& failure) {
  if (failure.status == 0) return failure.sent;
  if (failure.status == 502 || failure.status == 504) return true;
  // Its own storage timing out is a 500, as are refusals that are final.
  return failure.status >= 500 && (failure.message.contains("etcd") || failure.message.contains("rpc error"));
}

bool AreClaimsAllocatedOn(const std::string& node, const Pod& pod, const Ledger& ledger) {
  return std::ranges::all_of(ClaimsOf(pod), [&](const PodClaim& entry) {
    const Claim* claim = ledger.FindClaim(pod.ns, entry.claim);
    return claim == nullptr || claim->requests.empty() || claim->node == node;
  });
}

}  // namespace

void Binder::Bind(const BindOrder& order, const Done& done) {
  std::optional<Pod> watched;
  cache_.WithLedger([&](const Ledger& ledger) {
    const Pod* pod = ledger.FindPod(order.pod.uid);
    if (pod != nullptr && pod->ns == order.pod.ns && pod->name == order.pod.name && !pod->awaits_claim)
      watched = *pod;
  });
  if (watched) {
    BookAndWrite(*watched, order.node, done);
    return;
  }
  client_.Send(kube::GetPod(order.pod, kReadTimeout), [this, order, done](const kube::Reply& reply) {
    const Pod pod = ReadPod(ParseJson(reply.value_or("")).value_or(nullptr));
    if (!reply) {
      done(std::unexpected(kube::ErrorOf(reply.error()).Within("cannot read the pod: ")));
    } else if (!order.pod.uid.empty() && pod.uid != order.pod.uid) {
      done(NotFoundError("the pod with that UID is gone, and another has its name",
                         "the new one is scheduled on its own"));
    } else {
      BookAndWrite(pod, order.node, done);
    }
  });
}

void Binder::BookAndWrite(const Pod& pod, const std::string& node, const Done& done) {
  if (!pod.node.empty()) {
    done(pod.node == node ? Result<>() : FailedError("the pod is already bound to " + pod.node));
    return;
  }
  if (pod.claims) {
    claims_.TakeTurn(pod, [this, pod, node, done](const Result<ClaimClient::Turn>& turn) {
      if (turn) {
        BookAndMoveClaims(pod, node, *turn, done);
      } else {
        done(std::unexpected(turn.error()));
      }
    });
  } else if (Result<Unwritten> bind = Book(pod, node, done)) {
    SendWithItsGang(std::move(*bind));
  } else {
    done(std::unexpected(bind.error()));
  }
}

void Binder::BookAndMoveClaims(const Pod& pod, const std::string& node, const ClaimClient::Turn& turn,
                               const Done& done) {
  const Result<Unwritten> bind = Book(pod, node, done);
  if (!bind) {
    claims_.Deallocate(pod, turn, [done, error = bind.error()] { done(std::unexpected(error)); });
    return;
  }
  claims_.Move(pod, turn, bind->booked.claims, [this, bind = *bind](const Result<>& moved) {
    if (moved) {
      SendWithItsGang(bind);
      return;
    }
    cache_.WithLedger([&](Ledger& ledger) { ledger.Release(bind.booked.id); });
    bind.done(moved);
  });
}

Result<Binder::Unwritten> Binder::Book(const Pod& pod, const std::string& node, const Done& done) {
  Result<Booked> booked = cache_.Book(pod, node, Clock::now());
  if (!booked) return std::unexpected(booked.error().Within(fmt::format("the pod does not fit {}: ", node)));
  if (!booked->annotations.empty()) {
    for (const std::string& warning : pod.request.warnings) log::Warn(FullName(pod) + ": " + warning);
  }
  return Unwritten{.order = {.pod = kube::RefTo(pod), .node = node},
                   .booked = std::move(*booked),
                   .done = done,
                   .pod = pod};
}

void Binder::SendWithItsGang(Unwritten bind) {
  if (!bind.booked.waits_for_gang) {
    Send(std::move(bind));
    return;
  }
  const std::string gang = bind.pod.member->gang;
  const std::string uid = bind.pod.uid;
  std::unique_lock lock(mutex_);
  const auto earlier = gangs_[gang].extract(uid);
  gangs_[gang].emplace(uid, std::move(bind));
  lock.unlock();
  if (earlier) GiveUp(earlier.mapped(), "a later bind of the pod has replaced this one");
  Settle(gang);
}

void Binder::Settle(const std::string& gang) {
  std::unique_lock lock(mutex_);
  const auto found = gangs_.find(gang);
  if (found == gangs_.end()) return;
  const auto verdict =
      cache_.MayBindGang(gang, {std::from_range, std::views::keys(found->second)}, Clock::now());
  if (verdict == SchedulerCache::GangBind::kLater) return;
  GangBinds binds = std::move(gangs_.extract(found).mapped());
  lock.unlock();
  bool may_bind = verdict == SchedulerCache::GangBind::kNow;
  // While they waited, a second kube-scheduler may have cleared an allocation. That pod would never start.
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const Unwritten& bind : std::views::values(binds))
      may_bind = may_bind && AreClaimsAllocatedOn(bind.order.node, bind.pod, ledger);
  });
  for (Unwritten& bind : std::views::values(binds)) {
    if (may_bind) {
      Send(std::move(bind));
    } else {
      GiveUp(bind, "not all the pods of its group have found their nodes; they will be tried again together");
    }
  }
}

void Binder::GiveUp(const Unwritten& bind, const std::string& why) {
  cache_.WithLedger([&](Ledger& ledger) { ledger.Release(bind.booked.id); });
  const auto refuse = [done = bind.done, why] { done(DoesNotFitError(why)); };
  claims_.TakeTurn(bind.pod, [this, pod = bind.pod, refuse](const Result<ClaimClient::Turn>& turn) {
    if (turn) {
      claims_.Deallocate(pod, *turn, refuse);
    } else {
      refuse();
    }
  });
}

void Binder::Send(Unwritten bind) {
  StampAnnotations(bind.booked.annotations, UnixNanoseconds());
  client_.Send(kube::BindPod(bind.order.pod, bind.order.node, ToJson(bind.booked.annotations), kWriteTimeout),
               [this, order = bind.order, booking = bind.booked.id,
                done = bind.done](const kube::Reply& reply) { OnWritten(booking, order, reply, done); });
}

void Binder::OnWritten(Ledger::BookingId booking, const BindOrder& order, const kube::Reply& reply,
                       const Done& done) {
  const Time now = Clock::now();
  const bool may_land = reply || MayStillLand(reply.error());
  const Write write{.order = order,
                    .may_land_until = may_land ? now + kLongestWrite : now,
                    .next_check = now + kAuditInterval};
  {
    const std::scoped_lock lock(mutex_);
    unconfirmed_.emplace(booking, write);
  }
  if (reply) {
    done({});
    return;
  }
  const kube::Failure& failure = reply.error();
  const auto failed = std::unexpected(kube::ErrorOf(failure).Within(
      may_land ? "the binding's outcome is not known yet: " : "the binding was refused: "));
  // libcurl repeats a write whose connection died before any reply, so a 409 may answer our own first try.
  if (!failure.sent || (failure.status / 100 == 4 && failure.status != 409)) {
    cache_.WithLedger([&](Ledger& ledger) { ledger.Release(booking); });
    done(failed);
    return;
  }
  Check(booking, write,
        [done, failed](Finding finding) { done(finding == Finding::kLanded ? Result<>() : failed); });
}

void Binder::Check(Ledger::BookingId booking, const Write& write, std::function<void(Finding)> then) {
  const bool too_late_to_land = Clock::now() >= write.may_land_until;
  client_.Send(
      kube::GetPod(write.order.pod, kReadTimeout), [this, booking, order = write.order, too_late_to_land,
                                                    then = std::move(then)](const kube::Reply& reply) {
        Finding finding = !reply && reply.error().status == 404 ? Finding::kNeverWill : Finding::kUnknown;
        if (const auto document = ParseJson(reply.value_or(""))) {
          const Pod pod = ReadPod(*document);
          const bool over = pod.uid != order.pod.uid || pod.phase == Phase::kFinished;
          if (over || !pod.node.empty() || too_late_to_land) finding = Finding::kNeverWill;
          if (!over && pod.node == order.node) finding = Finding::kLanded;
        }
        if (finding == Finding::kNeverWill) {
          cache_.WithLedger([&](Ledger& ledger) { ledger.Release(booking); });
        }
        then(finding);
      });
}

void Binder::Audit() {
  std::vector<std::pair<Ledger::BookingId, Write>> due;
  std::vector<std::string> gangs;
  {
    const std::scoped_lock lock(mutex_);
    gangs.assign_range(std::views::keys(gangs_));
    cache_.WithLedger([&](const Ledger& ledger) {
      std::erase_if(unconfirmed_, [&](const auto& entry) { return !ledger.IsOpen(entry.first); });
    });
    const Time now = Clock::now();
    for (auto& [booking, write] : unconfirmed_) {
      if (write.next_check > now) continue;
      write.next_check = now + kAuditInterval;
      due.emplace_back(booking, write);
    }
  }
  for (const std::string& gang : gangs) Settle(gang);
  for (const auto& [booking, write] : due) {
    Check(booking, write, [order = write.order](Finding finding) {
      if (finding != Finding::kNeverWill) return;
      log::Info(fmt::format("released the booking of {}/{} on {}: the pod is not there", order.pod.ns,
                            order.pod.name, order.node));
    });
  }
}

}  // namespace gpuslice::scheduler
