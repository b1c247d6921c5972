#pragma once

#include <optional>
#include <span>

// Whose time a card's is. No I/O happens here, and times are in seconds.
namespace gpuslice::agent {

// One container on one card, over one interval.
struct CardUser {
  bool is_counted = false;  // The limiter shows its launches. Else nothing is known of it.
  bool has_launched = false;
  bool is_followed = false;  // The end of its launches is seen too, and `has_work` says if one has not come.
  bool has_work = false;

  double busy = 0;  // It comes with what was measured while the card was contended, and the rest is added.
  bool may_have_run = false;
  // Kept from one interval to the next: the card has been busy ever since a launch that was not followed.
  bool may_have_work = false;
};

// NVML gives a figure only for the whole card. With no contention that is one container's, so following each
// launch, which costs the program time, is not needed. `uncontended` is the part of the interval that was so.
void DivideCardTime(std::span<CardUser* const> users, std::optional<double> busy_ratio, double uncontended);

}  // namespace gpuslice::agent
