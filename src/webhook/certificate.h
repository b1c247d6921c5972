#pragma once

#include <chrono>
#include <string>

#include "base/result.h"

namespace gpuslice::webhook {

// Both are PEM text.
struct KeyPair {
  std::string certificate;
  std::string key;

  friend bool operator==(const KeyPair&, const KeyPair&) = default;
};

// A new key, and a certificate for a DNS name or an IP address that is its own authority.
Result<KeyPair> MakeSelfSigned(const std::string& host, std::chrono::seconds lifetime);

// Whether the pair matches, is for this host, and is still valid `from_now` on.
bool WillServe(const KeyPair& pair, const std::string& host, std::chrono::seconds from_now);

}  // namespace gpuslice::webhook
