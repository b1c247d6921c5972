#pragma once

#include <span>
#include <vector>

#include "limiter/format/control_file.h"

// Whose launches must wait, so that each container gets its share of a card's time. Everybody runs until one
// container is ahead of its share while another that is behind has work. There is no I/O or clock here, and
// times are in seconds.
namespace gpuslice::agent {

// One container on one card.
struct CardShare {
  std::size_t card = 0;  // Any small number that is the card's own.
  // Its share in percent. With 0 it has `part` of what a pod that names no share gets: those of such pods
  // that have work split `unbooked` percent.
  double percent = 0;
  double part = 1;
  double unbooked = 100;

  // What it does now.
  int processes = 0;              // Those with work in flight.
  bool is_waiting = false;        // The gate holds a thread that has none.
  std::uint64_t completions = 0;  // Since the last step.

  double busy = 0;  // Each step adds its part of the card's time.

  // FairShare's own.
  struct History {
    bool has_begun = false;
    double weight = 0;
    double clock = 0;  // Its time divided by its weight. Equal clocks are fair.
    double spent = 0;  // Of its right to go ahead of batch work.
    bool is_spent = false;
    double quiet = 1;   // Since it last had work.
    double oldest = 0;  // How long each of its processes has run since any launch ended,
    double usual = 0;   // and how long that lately came to.
  } history;

  [[nodiscard]] bool HasWork() const { return processes > 0 || is_waiting; }
};

// A container's cards have one gate, because a collective on one can spin until another's is launched.
struct Contender {
  bool is_enforced = false;  // Else its gate never closes, but the others' close for it.
  bool is_critical = false;
  std::vector<CardShare> shares;
  share::Gate gate = share::Gate::kBounded;  // The result, for one that is enforced.
  double lead = 0;                           // These two are FairShare's own.
  bool is_ahead = false;
};

class FairShare {
 public:
  // Charges `elapsed` to those with work in flight, and sets their gates. Call it about every millisecond. It
  // may reorder `contenders`.
  void Step(std::span<Contender*> contenders, double elapsed);

  // As of the last step.
  [[nodiscard]] int ProcessesOn(std::size_t card) const { return cards_[card].processes; }

 private:
  struct Sums {
    int processes = 0;
    double parts = 0;  // Of the containers with work that name no share.
    // The earliest clocks: of all containers, of those with work before and after this step, and of those
    // with work whose gates stay open.
    double earliest;
    double before;
    double after;
    double open;
    bool is_kept_for_critical = false;
  };

  void AddUp(std::span<Contender*> contenders);
  void Charge(CardShare& share, bool is_critical, double elapsed);
  void Level(CardShare& share, double elapsed) const;
  void SetGate(Contender& contender);

  std::vector<Sums> cards_;
};

}  // namespace gpuslice::agent
