#include "kube/client.h"

#include <future>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "kube/transfer.h"

namespace gpuslice::kube {
namespace {

using namespace std::chrono_literals;

struct Job {
  Call call;
  std::function<void(Reply)> done;
  std::optional<Time> deadline;  // Set on the first try, after a login that may have waited for a person.
  bool was_unauthorized = false;
  Credentials credentials;
  std::unique_ptr<Transfer> transfer;
};

std::unexpected<Failure> Stopped(bool sent) {
  return std::unexpected(Failure{.message = "gpuslice is shutting down", .sent = sent});
}

CURLM* NewMulti() {
  static std::once_flag initialised;
  std::call_once(initialised, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
  CURLM* multi = curl_multi_init();
  curl_multi_setopt(multi, CURLMOPT_MAX_HOST_CONNECTIONS, 64L);
  return multi;
}

}  // namespace

class Client::Loop {
 public:
  explicit Loop(std::shared_ptr<Login> login) : login_(std::move(login)) {}

  void Queue(std::unique_ptr<Job> job, Time when) {
    std::unique_lock lock(mutex_);
    if (stopped_) {
      lock.unlock();
      job->done(Stopped(false));
      return;
    }
    queue_.emplace(when, std::move(job));
    curl_multi_wakeup(multi_.get());
  }

  void Stop() {
    std::call_once(stop_once_, [this] {
      thread_.request_stop();
      curl_multi_wakeup(multi_.get());
      thread_.join();
    });
  }

 private:
  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      StartThoseLoggedIn();
      while (auto job = TakeDue(Clock::now())) StartOrLogIn(std::move(job));
      int count = 0;
      curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
        Finish(message->easy_handle, message->data.result);
      }
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(UntilNextDue().count()), nullptr);
    }
    {
      const std::scoped_lock lock(mutex_);
      stopped_ = true;
    }
    while (!running_.empty()) Detach(running_.begin()->first)->done(Stopped(true));
    for (const auto& job : std::exchange(awaiting_login_, {})) job->done(Stopped(false));
    while (auto job = TakeDue(Time::max())) job->done(Stopped(false));
    login_thread_ = {};
  }

  std::unique_ptr<Job> TakeDue(Time now) {
    const std::scoped_lock lock(mutex_);
    if (queue_.empty() || queue_.begin()->first > now) return nullptr;
    return std::move(queue_.extract(queue_.begin()).mapped());
  }

  Duration UntilNextDue() {
    const std::scoped_lock lock(mutex_);
    if (queue_.empty()) return 10s;
    return std::clamp<Duration>(std::chrono::ceil<Duration>(queue_.begin()->first - Clock::now()), 0s, 10s);
  }

  void StartOrLogIn(std::unique_ptr<Job> job) {
    if (const auto credentials = login_->AtHand()) {
      Start(std::move(job), *credentials);
      return;
    }
    awaiting_login_.push_back(std::move(job));
    if (logged_in_.valid()) return;
    std::promise<Result<Credentials>> outcome;
    logged_in_ = outcome.get_future();
    login_thread_ = std::jthread([this, outcome = std::move(outcome)](const std::stop_token& stop) mutable {
      outcome.set_value(login_->Current(stop));
      curl_multi_wakeup(multi_.get());
    });
  }

  void StartThoseLoggedIn() {
    if (!logged_in_.valid() || logged_in_.wait_for(0s) != std::future_status::ready) return;
    const Result<Credentials> credentials = logged_in_.get();
    for (auto& job : std::exchange(awaiting_login_, {})) Start(std::move(job), credentials);
  }

  void Start(std::unique_ptr<Job> job, const Result<Credentials>& credentials) {
    if (!credentials) {
      job->done(std::unexpected(Failure{
          .message = credentials.error().cause, .remedy = credentials.error().remedy, .sent = false}));
      return;
    }
    if (const std::optional<Duration> timeout = login_->config().request_timeout)
      job->call.timeout = job->call.timeout < 10s ? std::min(job->call.timeout, *timeout) : *timeout;
    const Time deadline = job->deadline.value_or(Clock::now() + job->call.timeout);
    job->deadline = deadline;
    job->credentials = *credentials;
    job->transfer = std::make_unique<Transfer>(login_->config(), job->credentials, job->call,
                                               std::chrono::ceil<Duration>(deadline - Clock::now()));
    CURL* const handle = job->transfer->handle();
    running_.emplace(handle, std::move(job));
    curl_multi_add_handle(multi_.get(), handle);
  }

  std::unique_ptr<Job> Detach(CURL* handle) {
    curl_multi_remove_handle(multi_.get(), handle);
    return std::move(running_.extract(handle).mapped());
  }

  void Finish(CURL* handle, CURLcode result) {
    std::unique_ptr<Job> job = Detach(handle);
    Reply reply = job->transfer->Finish(result);
    job->transfer.reset();
    if (const auto when = reply ? std::nullopt : NextTry(*job, reply.error())) {
      Queue(std::move(job), *when);
    } else {
      job->done(std::move(reply));
    }
  }

  std::optional<Time> NextTry(Job& job, const Failure& failure) {
    // libcurl would go on using a connection that has gone silent, or that was made with an expired
    // certificate.
    if (failure.status == 0 || failure.status == 401) {
      curl_multi_setopt(multi_.get(), CURLMOPT_NETWORK_CHANGED, CURLMNWC_CLEAR_CONNS | CURLMNWC_CLEAR_DNS);
    }
    if (failure.status == 401 && !std::exchange(job.was_unauthorized, true)) {
      login_->Refused(job.credentials);
      return Clock::now();
    }
    // A 429 was not carried out. Other failures may have been, so only a read is repeated.
    const bool asked_to_wait = (failure.status == 429 && job.call.waits_out_429) ||
                               (failure.retry_after > 0s && job.call.method == "GET");
    const Time when = Clock::now() + (failure.retry_after > 0s ? failure.retry_after : 1s);
    return asked_to_wait && when < job.deadline ? std::optional(when) : std::nullopt;
  }

  const std::shared_ptr<Login> login_;
  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{NewMulti(), curl_multi_cleanup};
  // These four are touched by the loop's thread alone.
  std::map<CURL*, std::unique_ptr<Job>> running_;
  std::vector<std::unique_ptr<Job>> awaiting_login_;
  std::future<Result<Credentials>> logged_in_;
  std::jthread login_thread_;
  std::mutex mutex_;
  std::multimap<Time, std::unique_ptr<Job>> queue_;
  bool stopped_ = false;
  std::once_flag stop_once_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

Client::Client(std::shared_ptr<Login> login) : loop_(std::make_unique<Loop>(std::move(login))) {}

Client::~Client() { Stop(); }

void Client::Send(Call call, std::function<void(Reply)> done) {
  loop_->Queue(std::make_unique<Job>(std::move(call), std::move(done)), Clock::now());
}

Reply Client::Do(Call call) {
  const auto reply = std::make_shared<std::promise<Reply>>();
  std::future<Reply> future = reply->get_future();
  Send(std::move(call), [reply](Reply result) { reply->set_value(std::move(result)); });
  return future.get();
}

void Client::Stop() { loop_->Stop(); }

}  // namespace gpuslice::kube
