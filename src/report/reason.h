#pragma once

#include <cstdint>
#include <string>

#include "placement/fit/refusal.h"

namespace gpuslice::report {

// Why a pod is in its state. The names are public, in JSON output and as values of metric labels.
enum class Reason : std::uint8_t {
  // No card has room.
  kMemoryTaken,
  kMemoryScattered,
  kComputeTaken,
  kNoIdleCard,
  kDevicesTaken,
  kPodsCapped,
  kNoArrangement,
  kSearchTooLong,
  kVolcanosCardFull,
  kOverQuota,
  kRoomKept,
  kGroupIncomplete,
  kGroupDoesNotFit,
  kMigTaken,
  kLinkedCardsTaken,
  // The request must change.
  kCardsTooSmall,
  kWrongUnit,
  kTooFewCards,
  kNoCardSelected,
  kFlawedRequest,
  kNoCardCount,
  kWholeCardCount,
  kNoMig,
  kOnlyMig,
  kNoLinkedCards,
  // The nodes need an operator.
  kUnknownNode,
  kNoAgent,
  kAgentDown,
  kNodeFault,
  kSpellingOff,
  kResourcePaused,
  kCardsUnhealthy,
  // kube-scheduler's call to the extender failed, or was never made.
  kExtenderUnreachable,
  kExtenderHungUp,
  kExtenderFailed,
  kExtenderMisconfigured,
  kExtenderNotReady,
  kExtenderNotConfigured,
  kSchedulerSkipsUs,
  kSchedulerSkipped,
  kSchedulerAbsent,
  // kube-scheduler's own rules.
  kTaint,
  kNodeCordoned,
  kNodeSelector,
  kOtherResource,
  kOtherRule,
  kGated,
  kSchedulerError,
  // No cause is known yet, or to this user.
  kFitsNow,
  kNotTried,
  kUnschedulable,
  // The pod has a node.
  kPluginDown,
  kAdmissionFailed,
  kNoCardChosen,
  kCannotStart,
  kHitLimit,
  kCardUnknown,
  kNotStarted,
  kRunning,
  kFinished,
  kFailed,
  // For a manifest, or a group of nodes.
  kFits,
  // For a manifest alone.
  kRefused,
  kRolloutBlocked,
  kCannotKnow,
  kUnreadable,
};

std::string ToString(Reason reason);

Reason ReasonOf(const Refusal& refusal);

// Whether the reason, and its figures, follow from what other pods have booked.
bool IsLackOfRoom(Reason reason);

}  // namespace gpuslice::report
