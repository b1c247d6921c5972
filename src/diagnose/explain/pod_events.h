#pragma once

#include "api/fields/fields.h"
#include "diagnose/state/reader.h"

// An event stays for an hour, also after what it says has ceased to be true.
namespace gpuslice::diagnose {

// The oldest comes first.
std::vector<Json> EventsOf(Reader& reader, const Pod& pod);

// The latest message of each reason.
TextMap LatestByReason(const std::vector<Json>& events);

// What gpuslice-scheduler last said of evicting other pods for this one, unless that no longer holds. Else
// "".
std::string NewsOfPreemption(Reader& reader, const Pod& pod);

// Why no card takes the pod, as gpuslice-scheduler last said. Else "".
std::string NewsOfCards(Reader& reader, const Pod& pod);

}  // namespace gpuslice::diagnose
