#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/bytes.h"

namespace gpuslice {

// A limit on the GPU memory that one namespace's pods book, over every spelling and card.
struct Quota {
  std::string space;
  std::string name;
  Bytes limit;
};

using Quotas = std::map<std::string, Quota>;  // The tightest of each namespace.

inline Quotas TightestOf(const std::vector<Quota>& all) {
  Quotas quotas;
  for (const Quota& quota : all) {
    Quota& kept = quotas.try_emplace(quota.space, quota).first->second;
    if (quota.limit < kept.limit) kept = quota;
  }
  return quotas;
}

// What a quota leaves for one more pod.
struct Allowance {
  Quota quota;
  Bytes left;
};

}  // namespace gpuslice
