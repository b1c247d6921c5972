#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "agent/devices/card_report.h"
#include "agent/devices/nvml.h"
#include "base/clock.h"

namespace gpuslice::agent {

struct CardName {
  int index = 0;
  std::string uuid;  // Empty: whichever card has the index.

  friend bool operator==(const CardName&, const CardName&) = default;
};

struct NvmlOrder {
  DiscoveryOptions options;  // Only those that find the library are passed on.
  // NVML's usual start, which opens every card. Otherwise only those that are named are opened.
  bool attaches_all = false;
  std::vector<CardName> cards;  // With `attaches_all`, none means all.
  Json task;                    // To do on those in place of watching them: see nvml_tasks.h.
};

NvmlOrder ReadNvmlOrder(std::string_view text);

// A running helper of agent/devices/nvml_helper.h. Nothing here blocks. Destroying it kills the process.
class NvmlProcess {
 public:
  struct Xid {
    int index = 0;
    std::uint64_t number = 0;
    std::optional<int> gpu_instance;  // None if it concerns the whole card.
  };
  struct News {
    std::vector<CardReport> reports;
    std::vector<Xid> xids;
    std::map<int, std::string> why_no_xids;  // By index.
    Json answer;                             // To the task.
  };

  explicit NvmlProcess(NvmlOrder order);
  NvmlProcess(const NvmlProcess&) = delete;
  NvmlProcess& operator=(const NvmlProcess&) = delete;
  ~NvmlProcess();

  // What it has written since the last call. The answers below are as of this call.
  News Read();

  [[nodiscard]] const std::vector<CardName>& cards() const { return order_.cards; }
  // Why the helper will report nothing more. None while it works.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }
  // Of all NVML's cards, once NVML has started.
  [[nodiscard]] std::optional<int> count() const { return count_; }
  [[nodiscard]] bool HasReported(int index) const { return heard_.contains(index); }
  // Whether the card has been silent for that long. NVML's start has a longer deadline of its own, since a
  // card without persistence mode takes seconds to open.
  [[nodiscard]] bool IsLate(int index, Duration deadline) const;

 private:
  void Take(const Json& message, News& news);

  const NvmlOrder order_;
  const std::string order_text_;
  pid_t pid_ = 0;
  int socket_ = -1;
  std::string unread_;
  std::optional<Error> error_;
  std::optional<int> count_;
  Time read_at_ = Clock::now();
  Time progressed_at_ = read_at_;  // Its start, its count, or the first report of any card.
  std::map<int, Time> heard_;
};

}  // namespace gpuslice::agent
