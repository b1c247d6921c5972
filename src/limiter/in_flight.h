#pragma once

#include "limiter/container.h"

// Follows this process's launches until they end, and shows in the activity file whether any are in flight.
// A thread of its own does so between launches; it ends when none has been for a few seconds.
//
// Each card has a lock of its own, so that a driver that keeps one card's thread waiting holds up no launch
// on another. None of this needs the Lock, and no card's lock is held across a call that can wait for the
// GPU.
namespace gpuslice::limiter {

// In the calling thread's current context, on a card that has an Activity.
struct Stream {
  Card card = kNoCard;
  CUcontext context = nullptr;
  CUstream handle = nullptr;  // Never null for the per-thread stream.
};

struct Backlog {
  bool is_empty = true;
  bool is_full = false;  // There is work enough to keep the card busy until the caller looks again.
};

// With `polls` it asks the driver, and is otherwise a little out of date.
Backlog BacklogOf(const Stream& stream, bool polls);

void FollowLaunch(const Stream& stream);

// Asking about an event can ruin a capture. So from the first of these until the second nothing is followed,
// and every stream counts as empty. The first waits for the calls that are under way.
void PauseForCapture();
void ResumeAfterCaptures();
bool IsPausedForCapture();

// Destroys every event, since none may be used after its context has ended.
void ForgetLaunches();

// For a child of fork.
void DropLaunchesUnread();

}  // namespace gpuslice::limiter
