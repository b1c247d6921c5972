#pragma once

#include "agent/card_state.h"
#include "agent/node_publisher.h"
#include "agent/node_state.h"
#include "agent/probe.h"
#include "agent/settings.h"
#include "kube/events.h"

namespace gpuslice::agent {

// Keeps the state's cards as they are now: their health, the operator's cordons and foreign memory. It posts
// the events about those.
class CardWatch {
 public:
  CardWatch(const Settings& settings, NodeState& state, const NodePublisher& publisher, kube::Client& client);

  // Call it over and over, from one thread. It waits a moment for the driver's errors.
  void Tick();

 private:
  void Check();
  void Fail(std::size_t card, const std::string& why);
  void NoteForeign(std::size_t card, Bytes foreign);
  void Show();
  void Post(kube::Event event);
  void PostOnNode(bool warning, const std::string& reason, const std::string& message);

  const Settings& settings_;
  NodeState& state_;
  const NodePublisher& publisher_;
  const kube::EventPoster post_;
  Probe probe_;
  std::vector<CardHealth> health_;
  std::vector<ForeignMemory> foreign_;
  std::vector<Card> cards_;
  UsedMemory used_;
  Time next_check_;
  Time next_foreign_event_;
};

}  // namespace gpuslice::agent
