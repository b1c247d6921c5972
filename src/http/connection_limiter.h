#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "base/rate_limit.h"

namespace gpuslice::http {

// Keeps a server's connections, and the bytes that they hold, within their limits. Past one, whoever has kept
// the server waiting longest goes, so slow and idle clients never keep a prompt one out. Safe from any
// thread.
class ConnectionLimiter {
  struct Entry {
    std::function<void()> evict;
    std::size_t bytes = 0;
    std::list<Entry>* list = nullptr;
  };

 public:
  ConnectionLimiter(std::size_t most_connections, std::size_t most_bytes)
      : most_connections_(most_connections), most_bytes_(most_bytes) {}

  // One connection's place, for as long as this lives.
  class Slot {
   public:
    // `evict` is called once at most, from any thread, maybe at once. It must only queue the closing.
    Slot(ConnectionLimiter& limiter, std::function<void()> evict);
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot();

    // The server begins to wait for the client: for a header, for a body, or to take a reply.
    void WaitForClient();
    // The client waits for the server, and keeps its slot meanwhile.
    void WaitForServer();
    // Sets the bytes that the connection has in memory. Past the limit, the slowest connections are closed.
    void Hold(std::size_t bytes);

   private:
    ConnectionLimiter& limiter_;
    std::list<Entry>::iterator entry_;
  };

 private:
  void Move(std::list<Entry>::iterator entry, std::list<Entry>& to);
  void Evict(std::list<Entry>::iterator entry);

  const std::size_t most_connections_;
  const std::size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> waiting_for_client_;  // The longest first.
  std::list<Entry> waiting_for_server_;
  std::list<Entry> evicted_;
  std::size_t bytes_ = 0;
  RateLimit warnings_{1, std::chrono::minutes(1)};
};

}  // namespace gpuslice::http
