#pragma once

#include "base/result.h"
#include "kube/api.h"

// An event's name follows from what it says about whom, so saying it again, from any process, adds nothing.
namespace gpuslice::kube {

struct Event {
  std::string kind;  // "Pod" or "Node".
  Ref object;
  bool warning = true;
  std::string reason;
  std::string message;
  std::string component;
  JsonObject annotations;  // For programs, which must not read the message.
};

// Only agents post events on nodes.
Event EventOnNode(const std::string& node, std::string reason, std::string message);

// Blocks. It succeeds too if the event is there already, or its namespace is gone.
Result<> PostEvent(Client& client, const Event& event);

// Posts without waiting, and logs a failure when it appears or changes. It must not outlive `client`.
using EventPoster = std::function<void(const Event&)>;
EventPoster PosterOn(Client& client);

}  // namespace gpuslice::kube
