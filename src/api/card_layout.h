#pragma once

#include "base/json.h"
#include "model/node.h"

// The members of the node record that tell how cards are divided and joined. docs/reference/records.md has
// their format. Earlier releases skip them.
namespace gpuslice {

// Of a card that IsMig. `kubectl gpuslice status -o json` shows the same.
JsonObject WriteMig(const Mig& mig);
// None if it is damaged.
std::optional<Mig> ReadMig(const Json& json);

// For each card that is not in MIG mode, one text with its links to the later ones.
JsonArray WriteLinks(const Node& node);
void ReadLinks(const Json& rows, Node& node);

}  // namespace gpuslice
