#pragma once

#include "agent/delivery/delivery.h"

// The kubelet gives a container only the names of CDI devices for its claim. What a device plugin would reply
// goes into a file from which the container engine applies it.
namespace gpuslice::agent {

// These take the name of a device within a file.
std::string CdiNameOf(const std::string& device);
Json CdiSpecOf(const std::map<std::string, Delivery>& by_device);

}  // namespace gpuslice::agent
