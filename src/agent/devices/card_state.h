#pragma once

#include <deque>
#include <string>

#include "agent/devices/card_faults.h"
#include "base/clock.h"

// What the agent concludes about one card from its readings. No I/O happens here, and it is told the time.
namespace gpuslice::agent {

// A card returns to service after a probation without a fault. One that fails again soon after it has
// returned serves twice the last. One that needs a reset also waits for the driver to say that no recovery
// action is due, for a reboot, or for an operator.
class CardHealth {
 public:
  explicit CardHealth(Duration first_probation) : first_(first_probation), probation_(first_probation) {}

  // Takes over what an earlier agent has recorded. Its need of a reset has ended if that was in another boot.
  void TakeOver(const Card& recorded, const std::string& boot_id, Time now);
  void WriteTo(Card& card) const;

  // Returns whether the fault is news: the card was in service, or out for a lesser one. `reset_id` must
  // start with the boot's ID and be unique. By it an operator overrules this fault and no later one.
  bool Fail(const Fault& fault, const std::string& reset_id, Time now);
  // Returns the driver's verdict, unless an operator has overruled it.
  std::optional<Fault> Hear(const CardReport& report);

  // Whether it is in service, or could return now.
  [[nodiscard]] bool IsFit(Time now) const;
  // These two return whether they brought the card back.
  bool Pass(Time now);
  bool Overrule(const std::vector<std::string>& reset_ids);

  [[nodiscard]] Duration probation() const { return probation_; }

 private:
  Duration first_;
  Duration probation_;
  Fault fault_;           // With no cause while the card is in service.
  std::string reset_id_;  // While it is in service, that of a fault that has been overruled.
  bool driver_asks_nothing_ = false;
  std::optional<Fault> overruled_verdict_;
  Time last_fault_;
  Time forgiven_at_;
};

// The memory that processes other than our pods' hold. NVML and the pods' counts are not read at one instant,
// so only what every recent reading shows is believed. It moves in steps, since each is written to the node.
class ForeignMemory {
 public:
  static constexpr Bytes kStep = MiB(256);

  Bytes Take(Bytes used, Bytes used_by_pods);

 private:
  std::deque<Bytes> recent_;
  Bytes believed_;
};

}  // namespace gpuslice::agent
