#include "simulation/timeline.h"

#include <fmt/format.h>

#include <iostream>
#include <utility>

namespace gpuslice::simulation {
namespace {

Timeline* current_timeline = nullptr;

}  // namespace

Timeline& World() { return *current_timeline; }

Timeline::Timeline(std::uint64_t seed, bool prints_notes) : prints_notes_(prints_notes), random_(seed) {
  current_timeline = this;
}

Timeline::~Timeline() { current_timeline = nullptr; }

void Timeline::After(Duration delay, std::function<void()> step) {
  steps_.emplace(now_ + std::max(delay, 0ms), std::move(step));
}

void Timeline::Step() {
  const auto next = steps_.extract(steps_.begin());
  now_ = next.key();
  next.mapped()();
}

int Timeline::Between(int least, int most) {
  return least + static_cast<int>(random_() % static_cast<std::uint64_t>(most - least + 1));
}

Duration Timeline::Between(Duration least, Duration most) {
  return Duration(Between(static_cast<int>(least.count()), static_cast<int>(most.count())));
}

void Timeline::Note(const std::string& line) {
  const auto elapsed = (now_ - Time(1h)) / 1ms;
  digest_ = (digest_ * 31) + std::hash<std::string>()(line) + static_cast<std::size_t>(elapsed);
  if (prints_notes_) std::cerr << fmt::format("{:4}.{:03} {}\n", elapsed / 1000, elapsed % 1000, line);
}

void Timeline::Fault(const std::string& kind, const std::string& where, Duration length) {
  Note(fmt::format("FAULT {}: {}, for {} ms", kind, where, length.count()));
  faults_end_ = std::max(faults_end_, now_ + length);
  ++faults_[kind];
}

void Lifetime::After(Duration delay, std::function<void()> step) const {
  World().After(delay, [alive = token(), step = std::move(step)] {
    if (!alive.expired()) step();
  });
}

}  // namespace gpuslice::simulation
