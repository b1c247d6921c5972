#pragma once

#include <memory>

#include "agent/devices/nvml_process.h"

namespace gpuslice::agent {

// Keeps reports on the cards coming, whichever of them hang or are lost. The cards that answer share one
// helper process, which keeps them open and hears their Xids. Each other card is opened briefly now and then,
// in a process of its own. Use it from one thread.
class NvmlMonitor {
 public:
  struct Sample {
    std::size_t card = 0;
    CardReport report;
    bool is_watched = false;    // Its Xids are being heard.
    bool nvml_is_down = false;  // The failure is not the card's own.
  };
  struct Xid {
    std::size_t card = 0;
    std::uint64_t number = 0;
    std::optional<int> gpu_instance;  // None if it concerns the whole card.
  };
  struct News {
    std::vector<Xid> xids;
    std::vector<Sample> samples;
  };

  // `cards` has one for each physical card.
  // `has_other_cards` says that NVML shows more than these, which must not be opened. `pause` lies between
  // two brief looks.
  NvmlMonitor(DiscoveryOptions options, const std::vector<Card>& cards, bool has_other_cards, Duration pause);

  // It does not block; call it several times a second. The cards in `released` are not kept open, so that
  // they can be reset.
  News Poll(const std::vector<bool>& released);

 private:
  struct Target {
    CardName name;
    bool is_suspect = false;  // It has failed or been late, and not answered alone since.
    bool has_warned = false;
    Time next_look;
    std::unique_ptr<NvmlProcess> look;
  };

  [[nodiscard]] std::size_t PositionOf(int index) const;
  void ReadShared(NvmlProcess& process, News& news);
  void SuspectLateCards();
  void Share(std::vector<CardName> cards);
  void Look(std::size_t card, bool is_wanted, News& news);

  const DiscoveryOptions options_;
  const bool has_other_cards_;
  const Duration pause_;
  std::vector<Target> targets_;
  std::unique_ptr<NvmlProcess> shared_;
  // It goes on until `shared_` has every card open, so that no Xid falls between the two.
  std::unique_ptr<NvmlProcess> replaced_;
  Time next_share_;
};

}  // namespace gpuslice::agent
