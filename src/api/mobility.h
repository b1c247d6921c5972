#pragma once

#include "api/fields/fields.h"

// The annotations and fields that decide whether a pod is moved.
namespace gpuslice {

inline constexpr const char* kEvictedForMoveEvent = "GPUEvictedForMove";

inline constexpr const char* kMovableAnnotation = "gpuslice.io/movable";
// On the replacement of a moved pod: when it was bound, in seconds of Unix time.
inline constexpr const char* kMovedAnnotation = "gpuslice.io/moved";
// On a waiting pod. kubectl gpuslice defragment writes the first, and the scheduler answers in the second.
inline constexpr const char* kMoveRequestAnnotation = "gpuslice.io/move-request";
inline constexpr const char* kMoveAnswerAnnotation = "gpuslice.io/move-answer";

// On a pod or a node.
inline constexpr const char* kDoNotDisruptAnnotation = "karpenter.sh/do-not-disrupt";

// For a pod that may get cards, once its membership and its placement have been read.
void ReadMobility(const Json& object, Pod& pod);

std::string WriteMoveRequest(const MoveRequest& request);

struct MoveAnswer {
  std::string id;       // The request's.
  std::string refusal;  // Empty if the room is kept.
  TextMap nodes;        // By the UID of each pod to evict, where its replacement goes.
};
std::string WriteMoveAnswer(const MoveAnswer& answer);
MoveAnswer ReadMoveAnswer(const Json& pod);

}  // namespace gpuslice
