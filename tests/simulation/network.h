#pragma once

#include "kube/login.h"
#include "simulation/rest.h"

namespace gpuslice::simulation {

// Carries the programs' calls to the model API server, and spoils some. It is what kube::Client is here.
class Network {
 public:
  using Done = std::function<void(kube::Reply)>;

  explicit Network(Store& store);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  static std::shared_ptr<kube::Login> LoginFor(const std::string& program);

  // A write that has left lands even if its `caller` dies.
  void Send(const std::string& program, const Lifetime& caller, kube::Call call, Done done);

  void SpoilCalls(int percent) { spoiled_percent_ = percent; }
  // As a broken admission webhook does.
  void RefuseCalls(const std::string& method, Duration length);
  void SpoilSomeWatch();
  void BreakAllWatches();

  // `observe` hears of each call's start and end, by the program's name.
  void OnActivity(std::function<void(const std::string&)> observe) { observe_ = std::move(observe); }

 private:
  struct Watch {
    std::string what;
    std::weak_ptr<int> caller;
    Done done;
    std::function<bool(std::string_view)> on_line;
    std::unique_ptr<Feed> feed;
    Lifetime timer;
    Time timeout;
    Duration most_silence;  // The server's bookmarks keep a sound watch under it.
  };

  void Carry(const std::string& program, const kube::Call& call,
             const std::function<void(Duration, kube::Reply)>& answer);
  void Open(const std::string& program, const Lifetime& caller, kube::Call call, Done done);
  void End(int watch, kube::Reply reply);

  Store& store_;
  int spoiled_percent_ = 0;
  std::map<std::string, Time> refused_until_;  // By method.
  std::map<int, Watch> watches_;
  int last_watch_ = 0;
  std::function<void(const std::string&)> observe_ = [](const std::string&) {};
};

}  // namespace gpuslice::simulation
