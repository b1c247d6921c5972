#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>

#include "base/clock.h"

namespace gpuslice::simulation {

using namespace std::chrono_literals;

// Simulated time and chance. Everything happens in steps, one at a time, in an order that the seed decides.
class Timeline {
 public:
  Timeline(std::uint64_t seed, bool prints_notes);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  [[nodiscard]] Time now() const { return now_; }
  void After(Duration delay, std::function<void()> step);
  void Step();

  int Between(int least, int most);
  Duration Between(Duration least, Duration most);
  bool Chance(int percent) { return Between(0, 99) < percent; }
  template <class Items>
  auto& OneOf(Items& items) {
    return *std::next(items.begin(), Between(0, static_cast<int>(items.size()) - 1));
  }

  // Adds a line to the run's story, of which the digest is a hash.
  void Note(const std::string& line);
  [[nodiscard]] std::size_t digest() const { return digest_; }

  // Notes a fault that lasts this long, and counts it by its kind.
  void Fault(const std::string& kind, const std::string& where, Duration length);
  [[nodiscard]] Time faults_end() const { return faults_end_; }
  [[nodiscard]] const std::map<std::string, long>& faults() const { return faults_; }

 private:
  const bool prints_notes_;
  std::mt19937_64 random_;
  Time now_{1h};
  Time faults_end_;
  std::multimap<Time, std::function<void()>> steps_;
  std::map<std::string, long> faults_;
  std::size_t digest_ = 0;
};

// That of the run in progress.
Timeline& World();

// Code that blocks, on a stack of its own. Destroying it unwinds that stack from wherever it waits.
class Task {
 public:
  explicit Task(std::function<void()> run);

  // These are for the task that is running. Wait returns after the result of Waker is called, in a later
  // step.
  static std::function<void()> Waker();
  static void Wait();
  static void Pause(Duration length);

 private:
  struct Fiber;
  static Fiber*& Running();

  std::shared_ptr<Fiber> fiber_;
};

// Steps that are dropped once this is destroyed or renewed, as a process's work is when it dies.
class Lifetime {
 public:
  void After(Duration delay, std::function<void()> step) const;
  void Renew() { token_ = std::make_shared<int>(); }
  [[nodiscard]] std::weak_ptr<int> token() const { return token_; }

 private:
  std::shared_ptr<int> token_ = std::make_shared<int>();
};

}  // namespace gpuslice::simulation
