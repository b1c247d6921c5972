#pragma once

#include <memory>
#include <optional>

#include "agent/nvml.h"
#include "base/clock.h"

namespace gpuslice::agent {

// An open connection to NVML, for watching cards. Use it from one thread.
class Probe {
 public:
  struct Sample {
    std::string failure;        // Why the card does not answer, or "".
    std::optional<Bytes> used;  // None for a card that does not report its memory.
  };
  struct Xid {
    std::size_t card = 0;
    std::uint64_t number = 0;
  };

  Probe(DiscoveryOptions options, std::vector<Card> cards);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  // One for each card.
  std::vector<Sample> Check();

  // The next error that the driver reports within `patience`.
  std::optional<Xid> Wait(Duration patience);

 private:
  class Session;

  const DiscoveryOptions options_;
  const std::vector<Card> cards_;
  std::unique_ptr<Session> session_;
  std::optional<Time> reopen_at_;
};

}  // namespace gpuslice::agent
