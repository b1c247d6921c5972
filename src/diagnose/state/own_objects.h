#pragma once

#include "api/fields/fields.h"

// The chart's pods and workloads, as the API server shows them.
namespace gpuslice::diagnose {

inline constexpr const char* kOwnSelector = "app.kubernetes.io/name=gpuslice";

// agent, scheduler or webhook. "" for an object that is not the chart's.
std::string ComponentOf(const Json& object);

// "NAMESPACE/NAME", and the same as the end of a kubectl command.
std::string NameOf(const Json& object);
std::string ArgumentsFor(const Json& object);

// The value that a container of the spec is given as --flag=VALUE, or "".
std::string FlagIn(const Json& spec, std::string_view flag);

bool IsReady(const Json& pod);

// When the latest of its running containers started, or "". The kubelet writes times in UTC and in one form,
// so they compare as text.
std::string LastStartOf(const Json& pod);

// How its first container ended, or null.
const Json& TerminationOf(const Json& pod);

// Why a container of the pod does not run, in the kubelet's or the scheduler's words. Else "".
std::string TroubleOf(const Json& pod);

// The kubelet's one word for that, such as ErrImagePull. Else "".
std::string StuckReasonOf(const Json& pod);

}  // namespace gpuslice::diagnose
