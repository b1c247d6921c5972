#include "simulation/network.h"

#include <fmt/format.h>

#include "kube/client.h"

namespace gpuslice::simulation {
namespace {

Network* current_network = nullptr;

std::unexpected<kube::Failure> NoReply(std::string message, bool sent = true) {
  return std::unexpected(kube::Failure{.message = std::move(message), .sent = sent});
}

std::unexpected<kube::Failure> WebhookFailure() {
  return std::unexpected(kube::Failure{.status = 500, .message = "a webhook failed"});
}

Duration Hop() { return World().Between(1ms, 8ms); }

}  // namespace

Network::Network(Store& store) : store_(store) { current_network = this; }

Network::~Network() { current_network = nullptr; }

std::shared_ptr<kube::Login> Network::LoginFor(const std::string& program) {
  return std::make_shared<kube::Login>(kube::Config{.server = program});
}

void Network::Send(const std::string& program, const Lifetime& caller, kube::Call call, Done done) {
  // Events change nothing, and the order in which they are posted is a hash table's. So they draw no lots.
  if (call.path.ends_with("/events")) {
    caller.After(0ms, [done = std::move(done)] { done("{}"); });
    return;
  }
  observe_(program);
  const Time timeout = World().now() + call.timeout;
  const auto answer = [this, program, timeout, alive = caller.token(), done](Duration delay,
                                                                             kube::Reply reply) {
    const auto left = std::chrono::ceil<Duration>(timeout - World().now());
    if (delay >= left) reply = NoReply("timed out");
    World().After(std::min(delay, left), [this, program, alive, done, reply = std::move(reply)] {
      if (alive.expired()) return;
      done(reply);
      observe_(program);
    });
  };
  if (store_.IsDown()) {
    answer(Hop(), NoReply("connection refused", false));
  } else if (World().now() < refused_until_[call.method]) {
    answer(Hop(), WebhookFailure());
  } else if (call.on_line) {
    Open(program, caller, std::move(call), std::move(done));
  } else {
    Carry(program, call, answer);
  }
}

void Network::Carry(const std::string& program, const kube::Call& call,
                    const std::function<void(Duration, kube::Reply)>& answer) {
  const auto arrive = [&](Duration delay, std::function<void(kube::Reply)> then) {
    World().After(delay, [this, call, then = std::move(then)] {
      then(store_.IsDown() ? NoReply("connection reset") : Answer(store_, call));
    });
  };
  const auto fault = [&](const char* kind, Duration length) {
    World().Fault(kind, fmt::format("{} {} {}", program, call.method, call.path), length);
  };
  const Duration silence = World().Chance(50) ? Hop() : std::min<Duration>(call.timeout, 10s);
  switch (World().Chance(spoiled_percent_) ? World().Between(1, 6) : 0) {
    case 1:
      fault("request lost", silence);
      answer(silence, NoReply("connection reset"));
      break;
    case 2:
      fault("reply lost", silence);
      arrive(Hop(), [](const kube::Reply&) {});
      answer(silence + 8ms, NoReply("connection reset"));
      break;
    case 3: {
      const Duration late =
          World().Between(1s, World().Chance(50) ? 4s : 34s);  // The server gives up at 34 s.
      fault("write lands after its failure", std::max(late, silence));
      arrive(late, [](const kube::Reply&) {});
      answer(silence,
             std::unexpected(kube::Failure{.status = World().Chance(50) ? 0 : 504, .message = "timeout"}));
      break;
    }
    case 4:
      fault("server error", 0ms);
      answer(Hop(), WebhookFailure());
      break;
    case 5:
      fault("request sent twice", 0ms);
      arrive(0ms, [](const kube::Reply&) {});
      arrive(Hop(), std::bind_front(answer, Hop()));
      break;
    case 6: {
      const Duration there = World().Between(0ms, std::min<Duration>(call.timeout - 1ms, 2s));
      const Duration back = World().Between(0ms, 3s);
      fault("slow call", there + back);
      arrive(there, std::bind_front(answer, back));
      break;
    }
    default:
      arrive(Hop(), std::bind_front(answer, Hop()));
  }
}

void Network::Open(const std::string& program, const Lifetime& caller, kube::Call call, Done done) {
  const int id = ++last_watch_;
  const Selection selection(call.path);
  Watch& watch = watches_[id];
  watch.what = program + " " + call.path.substr(0, call.path.find('?'));
  watch.caller = caller.token();
  watch.done = std::move(done);
  watch.on_line = std::move(call.on_line);
  watch.timeout = World().now() + call.timeout;
  watch.most_silence = call.most_silence;
  watch.feed =
      std::make_unique<Feed>(store_, std::stoul(ValueAfter(call.path, "&resourceVersion=")),
                             std::bind_front(&Selection::Wants, selection),
                             [this, id, &watch, selection, program](const Change& change) {
                               if (watch.caller.expired() || !watch.on_line(selection.EventOf(change)))
                                 End(id, "");
                               observe_(program);
                             });
  watch.timer.After(std::chrono::seconds(std::stoi(ValueAfter(call.path, "&timeoutSeconds="))),
                    [this, id] { End(id, ""); });
}

void Network::End(int watch, kube::Reply reply) {
  const auto ended = watches_.extract(watch);
  if (!ended.mapped().caller.expired()) ended.mapped().done(std::move(reply));
}

void Network::RefuseCalls(const std::string& method, Duration length) {
  World().Fault("all writes of one kind refused", method, length);
  refused_until_[method] = std::max(refused_until_[method], World().now() + length);
}

void Network::SpoilSomeWatch() {
  if (watches_.empty()) return;
  auto& [id, watch] = World().OneOf(watches_);
  const auto until_timeout =
      std::min(std::chrono::ceil<Duration>(watch.timeout - World().now()), watch.most_silence);
  const auto fall_silent = [&](const char* kind, Duration length, kube::Reply ending) {
    World().Fault(kind, watch.what, length);
    watch.feed->Stall(1h);
    watch.timer.Renew();
    watch.timer.After(length, [this, id, ending = std::move(ending)] { End(id, ending); });
  };
  const Duration length = std::min(World().Between(100ms, 8s), until_timeout);
  switch (World().Between(1, 6)) {
    case 1:
      World().Fault("events late", watch.what, length);
      watch.feed->Stall(length);
      break;
    case 2:
      World().Fault("old events repeated", watch.what, 0ms);
      watch.feed->Rewind(static_cast<std::size_t>(World().Between(1, 40)));
      break;
    case 3:
      fall_silent("watch silent", until_timeout, NoReply("timed out"));
      break;
    case 4:
      World().Fault("one old event repeated", watch.what, 0ms);
      watch.feed->RepeatOne(static_cast<std::size_t>(World().Between(1, 40)));
      break;
    default:
      fall_silent("events lost", length, std::unexpected(kube::Failure{.status = 410, .message = "too old"}));
  }
}

void Network::BreakAllWatches() {
  while (!watches_.empty()) {
    End(watches_.begin()->first, World().Chance(50)
                                     ? NoReply("connection reset")
                                     : std::unexpected(kube::Failure{.status = 410, .message = "too old"}));
  }
}

}  // namespace gpuslice::simulation

// In place of kube/client.cc. A client is stopped only by its program's crash, after which nothing is called
// back.
namespace gpuslice::kube {

class Client::Loop {
 public:
  std::string program;
  simulation::Lifetime life;
};

Client::Client(std::shared_ptr<Login> login)  // NOLINT(performance-unnecessary-value-param)
    : loop_(std::make_unique<Loop>(login->config().server)) {}

Client::~Client() = default;

void Client::Send(Call call, std::function<void(Reply)> done) {
  simulation::current_network->Send(loop_->program, loop_->life, std::move(call), std::move(done));
}

Reply Client::Do(Call call) {
  const auto reply = std::make_shared<Reply>();
  Send(std::move(call), [reply, wake = simulation::Task::Waker()](Reply result) {
    *reply = std::move(result);
    wake();
  });
  simulation::Task::Wait();
  return std::move(*reply);
}

void Client::Stop() { loop_->life.Renew(); }

}  // namespace gpuslice::kube
