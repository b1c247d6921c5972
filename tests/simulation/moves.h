#pragma once

#include <list>

#include "simulation/control_plane.h"

namespace gpuslice::simulation {

// Follows each move, from when a scheduler reserves room for a replacement.
class Moves {
 public:
  Moves(const Store& store, std::list<ControlPlane>& planes) : store_(store), planes_(planes) {}

  // Call it after every step.
  void Update();

  [[nodiscard]] bool WasPlanned(const std::string& uid) const { return planned_.contains(uid); }

  // Each of these gives, by the UID of the moved pod, since when nothing has stood in the way.
  // The moves for which some scheduler still keeps room.
  [[nodiscard]] const std::map<std::string, Time>& Reserved() const { return reserved_; }
  // Those whose replacement exists and has no node.
  [[nodiscard]] std::map<std::string, Time> Stranded() const;

 private:
  const Store& store_;
  std::list<ControlPlane>& planes_;
  std::set<std::string> planned_;
  std::map<std::string, Time> reserved_;
};

}  // namespace gpuslice::simulation
