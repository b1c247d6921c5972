#pragma once

#include <deque>
#include <map>

#include "model/request.h"

namespace gpuslice {

// What one group of a pod's containers asks for.
struct Shape {
  std::size_t cards = 1;
  Amount memory;
  std::int64_t compute = 0;
  std::vector<Selector> models;
  Host host;  // Its part of the pod's.

  friend auto operator<=>(const Shape&, const Shape&) = default;
};

struct CountedShape {
  Shape shape;
  double weight = 0;  // The cards that were asked for in this shape.
};

// The shapes that were asked for lately. Older ones are forgotten, which follows a mix that shifts and bounds
// the memory.
class Demand {
 public:
  static constexpr std::size_t kRemembered = 5000;
  static constexpr std::size_t kMostShapes = 256;

  void Observe(const Request& request);

  [[nodiscard]] std::size_t size() const { return recent_.size(); }

  // At most kMostShapes, which stand for them all.
  [[nodiscard]] std::vector<CountedShape> Shapes() const;

 private:
  std::map<Shape, std::size_t> counts_;
  std::deque<std::map<Shape, std::size_t>::iterator> recent_;
};

}  // namespace gpuslice
