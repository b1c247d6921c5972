#pragma once

#include <optional>
#include <string_view>

#include "model/selector.h"

namespace gpuslice::dra {

// gpuslice evaluates no CEL. It knows the expressions that compare a card's model or UUID with text, by ==,
// != or in, and gives none for any other.
std::optional<Selector> ReadSelector(std::string_view expression);

}  // namespace gpuslice::dra
