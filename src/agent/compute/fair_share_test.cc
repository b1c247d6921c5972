// The policy on the stand-in's timelines, with a virtual clock. The shares are the stand-in's own count.
#include "agent/compute/fair_share.h"

#include <gmock/gmock.h>

#include <deque>

#include "simgpu/timeline.h"

namespace gpuslice::agent {
namespace {

using share::Gate;
using testing::DoubleNear;
using testing::ElementsAre;

constexpr std::uint64_t kUs = 1000;
constexpr std::uint64_t kMs = 1000 * kUs;

// What each of a container's processes does.
struct Program {
  double percent = 0;
  std::uint64_t kernel = kMs;
  int processes = 1;        // On each of its cards.
  std::uint64_t pause = 0;  // It waits for each kernel, and then rests this long.
  bool is_critical = false;
  bool is_enforced = true;
  std::vector<std::size_t> cards = {0};  // With several, each kernel is followed by a collective.
  std::uint64_t turn = 2 * kMs;
};

class Machine {
 public:
  explicit Machine(const std::vector<Program>& programs) {
    double booked = 0;
    for (const Program& program : programs) booked += program.percent;
    for (const Program& program : programs) Add(program, 100 - booked);
  }

  // Returns the percentage of the first card that each container has got meanwhile.
  std::vector<double> Run(std::uint64_t milliseconds) {
    const simgpu::Timeline before = cards_[0];
    for (std::uint64_t step = 1; step <= 4 * milliseconds; ++step) {
      for (Container& container : containers_) {
        for (Process& process : container.processes) Launch(container, process);
      }
      now_ += kMs / 4;
      for (const std::size_t card : {0U, 1U}) cards_[card].RunUntil(now_, (*markers_)[card], arrivals_);
      if (step % 4 == 0) StepAgent();
    }
    std::vector<double> got;
    got.reserve(containers_.size());
    for (std::size_t container = 0; container < containers_.size(); ++container) {
      got.push_back(100 *
                    static_cast<double>(cards_[0].TimeUsedBy(container) - before.TimeUsedBy(container)) /
                    static_cast<double>(milliseconds * kMs));
    }
    return got;
  }

  void Rest(std::size_t container, bool rests) { containers_[container].rests = rests; }
  [[nodiscard]] std::uint64_t LongestRequest(std::size_t container) const {
    return containers_[container].longest;
  }
  [[nodiscard]] std::uint32_t Rounds(std::size_t container) const {
    return containers_[container].processes.front().collective.round;
  }

 private:
  struct Process {
    std::size_t share = 0;
    std::size_t client = 0;
    simgpu::Collective collective;
    std::deque<std::uint64_t> ends;  // Of its launches in flight.
    std::uint64_t due = 0;           // Its next request.
    bool is_waiting = false;
  };
  struct Container {
    Program program;
    Contender contender;
    std::vector<Process> processes;
    bool rests = false;
    std::uint64_t longest = 0;
  };

  void Add(const Program& program, double unbooked) {
    const auto number = static_cast<std::uint32_t>(containers_.size());
    Container& it = containers_.emplace_back(
        program, Contender{.is_enforced = program.is_enforced, .is_critical = program.is_critical});
    const auto ranks = static_cast<std::uint32_t>(program.cards.size());
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      simgpu::Timeline& card = cards_[program.cards[rank]];
      it.contender.shares.push_back(
          {.card = program.cards[rank], .percent = program.percent, .unbooked = unbooked});
      for (int i = 0; i < program.processes; ++i) {
        it.processes.push_back(
            {.share = rank,
             .client = card.clients(),
             .collective = {.group = number, .rank = rank, .ranks = ranks > 1 ? ranks : 0}});
        card.Join(card.clients(), {.container = number, .turn = static_cast<std::uint32_t>(program.turn)});
      }
    }
  }

  // As the limiter does.
  void Launch(Container& container, Process& process) {
    const Program& program = container.program;
    CardShare& share = container.contender.shares[process.share];
    simgpu::Timeline& card = cards_[share.card];
    const simgpu::Timeline::Client& queue = card.client(process.client);
    for (; !process.ends.empty() && process.ends.front() <= queue.done; process.ends.pop_front()) {
      ++share.completions;
      if (program.pause == 0) continue;
      container.longest =
          std::max(container.longest, now_ - std::exchange(process.due, now_ + program.pause));
    }
    const auto wants = [&] {
      return !container.rests && (program.pause == 0 || (process.ends.empty() && now_ >= process.due));
    };
    const auto may = [&] {
      const Gate gate = container.contender.gate;
      return gate == Gate::kBounded ? queue.queued - queue.done < 4 * kMs
                                    : gate == Gate::kDraining && process.ends.empty();
    };
    while (wants() && may()) {
      card.Launch(process.client, program.kernel);
      if (process.collective.ranks > 0) {
        ++process.collective.round;
        card.Mark(process.client, process.collective, (*markers_)[share.card]);
        card.Launch(process.client, kUs);
      }
      process.ends.push_back(queue.queued);
    }
    process.is_waiting = wants() && process.ends.empty();
  }

  void StepAgent() {
    std::vector<Contender*> contenders;
    for (Container& container : containers_) {
      for (const Process& process : container.processes) {
        CardShare& share = container.contender.shares[process.share];
        share.processes += process.ends.empty() ? 0 : 1;
        share.is_waiting = share.is_waiting || process.is_waiting;
      }
      contenders.push_back(&container.contender);
    }
    fair_share_.Step(contenders, 0.001);
    for (Contender* contender : contenders) {
      for (CardShare& share : contender->shares) {
        share.processes = 0;
        share.is_waiting = false;
        share.completions = 0;
      }
    }
  }

  std::uint64_t now_ = 0;
  std::array<simgpu::Timeline, 2> cards_;
  std::unique_ptr<std::array<simgpu::Markers, 2>> markers_ =
      std::make_unique<std::array<simgpu::Markers, 2>>();
  simgpu::Arrivals arrivals_{};
  std::vector<Container> containers_;
  FairShare fair_share_;
};

auto About(double percent) { return DoubleNear(percent, 3); }

TEST(FairShare, ALoneContainerGetsTheWholeCard) { EXPECT_GE(Machine({{.percent = 20}}).Run(1000)[0], 99); }

TEST(FairShare, SharesHoldWhateverTheKernelsAndTheNumberOfProcesses) {
  for (const auto& [large, small] :
       std::vector<std::pair<Program, Program>>{{{.kernel = 20 * kUs}, {.kernel = 20 * kUs}},
                                                {{.kernel = 20 * kUs}, {.kernel = 50 * kMs}},
                                                {{.kernel = 50 * kMs}, {.kernel = 20 * kUs}},
                                                {{.kernel = 50 * kMs}, {.kernel = 50 * kMs}},
                                                {{}, {.processes = 8}},
                                                {{.processes = 8}, {}},
                                                {{}, {.kernel = 50 * kMs, .processes = 8}}}) {
    std::vector programs = {large, small};
    programs[0].percent = 75;
    programs[1].percent = 25;
    const std::vector<double> got = Machine(programs).Run(12'000);
    EXPECT_THAT(got, ElementsAre(About(75), About(25))) << large.kernel << " ns against " << small.kernel;
    EXPECT_GE(got[0] + got[1], 97);
  }
}

TEST(FairShare, ContainersThatNameNoShareSplitTheRestAndAreNeverStarved) {
  EXPECT_THAT(Machine({{.percent = 40}, {}, {.processes = 4}}).Run(5000),
              ElementsAre(About(40), About(30), About(30)));
  EXPECT_THAT(Machine({{.percent = 100}, {}}).Run(5000), ElementsAre(About(98), DoubleNear(2, 0.5)));
}

TEST(FairShare, UnusedTimeIsLentAndNeverComesBack) {
  Machine machine({{.percent = 60}, {.percent = 30}, {.percent = 10}});
  machine.Rest(0, true);
  EXPECT_THAT(machine.Run(3000), ElementsAre(0, About(75), About(25)));
  machine.Rest(0, false);
  EXPECT_THAT(machine.Run(1500), ElementsAre(About(60), About(30), About(10)));
}

TEST(FairShare, WhatALightUserLeavesGoesToItsNeighbour) {
  const std::vector<double> got = Machine({{.percent = 90, .pause = 9 * kMs}, {.percent = 10}}).Run(3000);
  EXPECT_GE(got[0], 7);
  EXPECT_GE(got[0] + got[1], 95);
}

TEST(FairShare, AContainerThatIsOnlyObservedIsNeverHeldButIsWaitedFor) {
  EXPECT_THAT(Machine({{.percent = 75}, {.percent = 25, .is_enforced = false}}).Run(3000),
              ElementsAre(About(50), About(50)));
  EXPECT_THAT(Machine({{.percent = 75, .is_enforced = false}, {.percent = 25}}).Run(3000),
              ElementsAre(About(75), About(25)));
}

TEST(FairShare, ACriticalContainerWaitsOnlyForTheWorkInFlight) {
  const auto longest = [](bool is_critical) {
    Machine machine({{.percent = 30, .kernel = 20 * kMs, .pause = 101 * kMs, .is_critical = is_critical},
                     {.percent = 70, .kernel = 5 * kMs}});
    EXPECT_GE(machine.Run(5000)[1], 75);
    return machine.LongestRequest(0);
  };
  EXPECT_LE(longest(true), 30 * kMs);
  EXPECT_GE(longest(false), 40 * kMs);
}

TEST(FairShare, ACriticalContainerGetsNoMoreThanItsShare) {
  EXPECT_THAT(Machine({{.percent = 30, .is_critical = true}, {.percent = 70}}).Run(20'000),
              ElementsAre(About(30), About(70)));
  const Program trickle{.percent = 30, .kernel = 20 * kUs, .pause = kMs, .is_critical = true};
  EXPECT_GE(Machine({trickle, {.percent = 70}}).Run(20'000)[1], 67) << "nor by keeping the card idle";
}

TEST(FairShare, CrossedCollectivesGoOn) {
  const Program job{.percent = 50, .kernel = 3 * kMs, .cards = {0, 1}};
  for (const Program& neighbour : std::vector<Program>{{.percent = 25, .kernel = 7 * kMs, .cards = {1, 0}},
                                                       {.percent = 25, .cards = {0}}}) {
    Machine machine({job, neighbour, {.percent = 25, .kernel = 5 * kMs, .cards = {1}}});
    for (int second = 0; second < 8; ++second) {
      const std::uint32_t before = machine.Rounds(0);
      machine.Run(1000);
      EXPECT_GT(machine.Rounds(0), before + 50) << "in second " << second;
    }
    EXPECT_GE(machine.Rounds(0), 8 * 1000.0 / 3 * 0.4);
  }
}

// The charging rests on equal turns. This is how far it is off where a card's are not.
TEST(FairShare, UnequalTurnsSkewTheSharesButStarveNobody) {
  EXPECT_THAT(Machine({{.percent = 75}, {.percent = 25, .turn = 4 * kMs}}).Run(5000),
              ElementsAre(About(66), About(33)));
}

}  // namespace
}  // namespace gpuslice::agent
