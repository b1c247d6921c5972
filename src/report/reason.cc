#include "report/reason.h"

#include <array>
#include <utility>

namespace gpuslice::report {

std::string ToString(Reason reason) {
  switch (reason) {
    case Reason::kMemoryTaken:
      return "MemoryTaken";
    case Reason::kMemoryScattered:
      return "MemoryScattered";
    case Reason::kComputeTaken:
      return "ComputeTaken";
    case Reason::kNoIdleCard:
      return "NoIdleCard";
    case Reason::kDevicesTaken:
      return "DevicesTaken";
    case Reason::kPodsCapped:
      return "PodsCapped";
    case Reason::kNoArrangement:
      return "NoArrangement";
    case Reason::kSearchTooLong:
      return "SearchTooLong";
    case Reason::kVolcanosCardFull:
      return "VolcanosCardFull";
    case Reason::kOverQuota:
      return "OverQuota";
    case Reason::kRoomKept:
      return "RoomKept";
    case Reason::kGroupIncomplete:
      return "GroupIncomplete";
    case Reason::kGroupDoesNotFit:
      return "GroupDoesNotFit";
    case Reason::kMigTaken:
      return "MigTaken";
    case Reason::kLinkedCardsTaken:
      return "LinkedCardsTaken";
    case Reason::kNoMig:
      return "NoMig";
    case Reason::kOnlyMig:
      return "OnlyMig";
    case Reason::kNoLinkedCards:
      return "NoLinkedCards";
    case Reason::kCardsTooSmall:
      return "CardsTooSmall";
    case Reason::kWrongUnit:
      return "WrongUnit";
    case Reason::kTooFewCards:
      return "TooFewCards";
    case Reason::kNoCardSelected:
      return "NoCardSelected";
    case Reason::kFlawedRequest:
      return "FlawedRequest";
    case Reason::kNoCardCount:
      return "NoCardCount";
    case Reason::kWholeCardCount:
      return "WholeCardCount";
    case Reason::kUnknownNode:
      return "UnknownNode";
    case Reason::kNoAgent:
      return "NoAgent";
    case Reason::kAgentDown:
      return "AgentDown";
    case Reason::kNodeFault:
      return "NodeFault";
    case Reason::kSpellingOff:
      return "SpellingOff";
    case Reason::kResourcePaused:
      return "ResourcePaused";
    case Reason::kCardsUnhealthy:
      return "CardsUnhealthy";
    case Reason::kExtenderUnreachable:
      return "ExtenderUnreachable";
    case Reason::kExtenderHungUp:
      return "ExtenderHungUp";
    case Reason::kExtenderFailed:
      return "ExtenderFailed";
    case Reason::kExtenderMisconfigured:
      return "ExtenderMisconfigured";
    case Reason::kExtenderNotReady:
      return "ExtenderNotReady";
    case Reason::kExtenderNotConfigured:
      return "ExtenderNotConfigured";
    case Reason::kSchedulerSkipsUs:
      return "SchedulerSkipsUs";
    case Reason::kSchedulerSkipped:
      return "SchedulerSkipped";
    case Reason::kSchedulerAbsent:
      return "SchedulerAbsent";
    case Reason::kTaint:
      return "Taint";
    case Reason::kNodeCordoned:
      return "NodeCordoned";
    case Reason::kNodeSelector:
      return "NodeSelector";
    case Reason::kOtherResource:
      return "OtherResource";
    case Reason::kOtherRule:
      return "OtherRule";
    case Reason::kGated:
      return "Gated";
    case Reason::kSchedulerError:
      return "SchedulerError";
    case Reason::kFitsNow:
      return "FitsNow";
    case Reason::kNotTried:
      return "NotTried";
    case Reason::kUnschedulable:
      return "Unschedulable";
    case Reason::kPluginDown:
      return "PluginDown";
    case Reason::kAdmissionFailed:
      return "AdmissionFailed";
    case Reason::kNoCardChosen:
      return "NoCardChosen";
    case Reason::kCannotStart:
      return "CannotStart";
    case Reason::kHitLimit:
      return "HitLimit";
    case Reason::kCardUnknown:
      return "CardUnknown";
    case Reason::kNotStarted:
      return "NotStarted";
    case Reason::kRunning:
      return "Running";
    case Reason::kFinished:
      return "Finished";
    case Reason::kFailed:
      return "Failed";
    case Reason::kFits:
      return "Fits";
    case Reason::kRefused:
      return "Refused";
    case Reason::kRolloutBlocked:
      return "RolloutBlocked";
    case Reason::kCannotKnow:
      return "CannotKnow";
    case Reason::kUnreadable:
      return "Unreadable";
  }
  std::unreachable();
}

Reason ReasonOf(const Refusal& refusal) {
  switch (refusal.reason.cause) {
    case Refusal::Cause::kFlawedRequest:
      return Reason::kFlawedRequest;
    case Refusal::Cause::kUnknownNode:
      return Reason::kUnknownNode;
    case Refusal::Cause::kNoAgent:
      return Reason::kNoAgent;
    case Refusal::Cause::kNodeFault:
      return Reason::kNodeFault;
    case Refusal::Cause::kSpellingOff:
    case Refusal::Cause::kClaimsOff:
      return Reason::kSpellingOff;
    case Refusal::Cause::kNotOffered:
      return Reason::kAgentDown;
    case Refusal::Cause::kResourcePaused:
      return Reason::kResourcePaused;
    case Refusal::Cause::kNoTrigger:
      return Reason::kNoCardCount;
    case Refusal::Cause::kDevicesTaken:
      return Reason::kDevicesTaken;
    case Refusal::Cause::kNoCardSelected:
      return Reason::kNoCardSelected;
    case Refusal::Cause::kTooFewCards:
      return Reason::kTooFewCards;
    case Refusal::Cause::kCardsUnhealthy:
      return Reason::kCardsUnhealthy;
    case Refusal::Cause::kMemoryTaken:
      return Reason::kMemoryTaken;
    case Refusal::Cause::kNoIdleCard:
      return Reason::kNoIdleCard;
    case Refusal::Cause::kPodsCapped:
      return Reason::kPodsCapped;
    case Refusal::Cause::kOverQuota:
      return Reason::kOverQuota;
    case Refusal::Cause::kGangWaits:
      return Reason::kGroupDoesNotFit;
    case Refusal::Cause::kVolcanosCardFull:
      return Reason::kVolcanosCardFull;
    case Refusal::Cause::kNoArrangement:
      return Reason::kNoArrangement;
    case Refusal::Cause::kSearchTooLong:
      return Reason::kSearchTooLong;
    case Refusal::Cause::kComputeTaken:
    case Refusal::Cause::kNoComputeLeft:
      return Reason::kComputeTaken;
    case Refusal::Cause::kMigTaken:
      return Reason::kMigTaken;
    case Refusal::Cause::kLinkedCardsTaken:
      return Reason::kLinkedCardsTaken;
    case Refusal::Cause::kNoMig:
      return Reason::kNoMig;
    case Refusal::Cause::kOnlyMig:
      return Reason::kOnlyMig;
    case Refusal::Cause::kNoLinkedCards:
      return Reason::kNoLinkedCards;
    case Refusal::Cause::kCardsTooSmall:
      return WasMeantAsMebibytes(refusal) ? Reason::kWrongUnit : Reason::kCardsTooSmall;
  }
  std::unreachable();
}

bool IsLackOfRoom(Reason reason) {
  using enum Reason;
  constexpr std::array kReasons = {kMemoryTaken,    kMemoryScattered, kComputeTaken,  kNoIdleCard,
                                   kDevicesTaken,   kPodsCapped,      kNoArrangement, kOtherResource,
                                   kWholeCardCount, kGroupDoesNotFit, kMigTaken,      kLinkedCardsTaken};
  return std::ranges::contains(kReasons, reason);
}

}  // namespace gpuslice::report
