#pragma once

#include <atomic>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/threads.h"
#include "kube/api.h"

namespace gpuslice::kube {

// A resourceVersion as a number, or 0 if it is not one.
using Revision = std::uint64_t;
Revision ToRevision(std::string_view version);

// How long an agent's watch lasts. That is far longer than the scheduler's, since every node has an agent. It
// varies, so that agents that lost the API server together do not go on calling it together.
inline std::chrono::seconds LongWatch() { return std::chrono::seconds(300 + (RandomSeed() % 300)); }

// Called one at a time, from the watcher's threads. A list that fails half way is started again. An event
// that is no newer than the last list or event is a repeat, and is not passed on.
struct Subscriber {
  std::function<void()> list_started;
  std::function<void(const Json&)> listed;
  std::function<void(Revision)> list_ended;
  std::function<void(const Json&, Revision)> put;
  std::function<void(const Json&, Revision)> removed;
};

// A Subscriber that turns each object into a T at once, so that no JSON is kept. `read` returns none for
// objects of no interest. `replace` also gets the time before the list was asked for.
template <class T>
Subscriber Subscribe(const std::function<std::optional<T>(const Json&)>& read,
                     std::function<void(std::vector<T>, Revision, Time)> replace,
                     std::function<void(T, Revision)> put, std::function<void(T, Revision)> remove) {
  const auto list = std::make_shared<std::pair<std::vector<T>, Time>>();
  const auto forward_to = [read](std::function<void(T, Revision)> receiver) {
    return [read, receiver = std::move(receiver)](const Json& object, Revision revision) {
      if (auto item = read(object)) receiver(std::move(*item), revision);
    };
  };
  return {.list_started = [list] { *list = {{}, Clock::now()}; },
          .listed =
              [list, read](const Json& object) {
                if (auto item = read(object)) list->first.push_back(std::move(*item));
              },
          .list_ended =
              [list, replace = std::move(replace)](Revision revision) {
                replace(std::exchange(list->first, {}), revision, list->second);
              },
          .put = forward_to(std::move(put)),
          .removed = forward_to(std::move(remove))};
}

// For a small collection: `changed` gets all that `read` makes of it, after each list and each event.
template <class T>
Subscriber SubscribeToAll(const std::function<std::optional<T>(const Json&)>& read,
                          const std::function<void(const std::vector<T>&)>& changed) {
  using Entry =
      std::pair<std::string, std::optional<T>>;  // An object that is edited can stop being of interest.
  const auto all = std::make_shared<std::map<std::string, T>>();
  const auto put = [all](Entry entry) {
    all->erase(entry.first);
    if (entry.second) all->emplace(entry.first, std::move(*entry.second));
  };
  const auto tell = [all, changed] { changed(std::vector<T>(std::from_range, std::views::values(*all))); };
  return Subscribe<Entry>(
      [read](const Json& object) {
        return Entry(TextAt(object, "metadata", "namespace") + "/" + TextAt(object, "metadata", "name"),
                     read(object));
      },
      [=](std::vector<Entry> entries, Revision, Time) {
        all->clear();
        for (Entry& entry : entries) put(std::move(entry));
        tell();
      },
      [=](Entry entry, Revision) {
        if (!entry.second && !all->contains(entry.first)) return;
        put(std::move(entry));
        tell();
      },
      [=](const Entry& entry, Revision) {
        if (all->erase(entry.first) > 0) tell();
      });
}

// Follows a collection until it is destroyed: lists it, watches from that version, resumes a watch that ends,
// and lists again when the server has forgotten the version. After a failure it tries about once a second,
// and five times less often if it lacks the right.
//
// The server is asked to end each watch after `watch_length`, and sends a bookmark every minute. A watch that
// outlasts its length, or misses a bookmark, has gone silent, which TCP alone would not notice. It is resumed
// on a new connection.
class Watcher {
 public:
  Watcher(std::shared_ptr<Login> login, Collection collection, std::chrono::seconds watch_length,
          Subscriber subscriber);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  // Why the collection has not been listed yet. Empty once it has.
  [[nodiscard]] std::string WhyNotLoaded() const;

  // For a collection that a program can do without, if its role does not let it have it.
  [[nodiscard]] std::string WhyNotLoadedIfAllowed() const { return refused_ ? "" : WhyNotLoaded(); }

  // How long ago the server last showed the watch to be alive. A quiet one does so by bookmarks.
  [[nodiscard]] Clock::duration Age() const { return Clock::now() - last_heard_.load(); }

 private:
  void Run(const std::stop_token& stop);
  void Report(const std::string& problem);
  std::expected<void, Failure> Load();
  std::expected<void, Failure> Watch();
  std::optional<Failure> Deliver(std::string_view line);

  const Collection collection_;
  const std::chrono::seconds watch_length_;
  const Subscriber subscriber_;
  std::string version_;  // Empty when a list is due.
  mutable std::mutex mutex_;
  std::string why_not_loaded_;
  std::atomic<bool> refused_ = false;  // For lack of rights, or because the server has no such thing.
  std::atomic<Time> last_heard_ = Clock::now();
  log::RecurringProblem trouble_{"following " + collection_.resource + " again"};
  Client client_;
  Thread thread_;
};

}  // namespace gpuslice::kube
