#include "http/server.h"

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <sys/resource.h>

#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "http/connection.h"

namespace gpuslice::http {
namespace {

using asio::ip::tcp;

// It raises the process's limit on descriptors to the maximum. A process has up to four servers, and needs
// descriptors of its own.
std::size_t ConnectionsThatFit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur) / 5;
}

// Throws what Asio throws.
void Listen(tcp::acceptor& acceptor, const Options& options) {
  tcp::endpoint endpoint(
      asio::ip::make_address(options.address == "localhost" ? "127.0.0.1" : options.address),
      static_cast<std::uint16_t>(options.port));
  if (endpoint.address() == asio::ip::address_v6::any()) {
    if (ErrorCode error; acceptor.open(tcp::v6(), error)) {
      endpoint.address(asio::ip::address_v4::any());  // The kernel has no IPv6.
    } else {
      acceptor.set_option(asio::ip::v6_only(false));
    }
  }
  if (!acceptor.is_open()) acceptor.open(endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  acceptor.bind(endpoint);
  acceptor.listen();
}

// NOLINTBEGIN(misc-no-recursion): each step only queues the next.
class BeastServer final : public Server {
 public:
  // Throws what Asio throws.
  BeastServer(const Options& options, Handler handler)
      : shared_{.handler = std::move(handler),
                .body_limit = options.body_limit,
                .limiter = {std::min(options.most_connections, ConnectionsThatFit()),
                            options.body_limit + (std::size_t{64} << 20)}},
        tls_(options.tls),
        acceptor_(asio::make_strand(context_)) {
    Listen(acceptor_, options);
    port_ = acceptor_.local_endpoint().port();
    Accept();
    for (int i = 0; i < options.threads; ++i) threads_.emplace_back([this] { context_.run(); });
  }
  BeastServer(const BeastServer&) = delete;
  BeastServer& operator=(const BeastServer&) = delete;
  ~BeastServer() override { Stop(); }

  void Drain(int seconds) override {
    asio::post(acceptor_.get_executor(), [this] { acceptor_.close(); });
    const Time deadline = Clock::now() + std::chrono::seconds(seconds);
    while (shared_.unanswered > 0 && Clock::now() < deadline) std::this_thread::sleep_for(10ms);
  }

  [[nodiscard]] int Port() const override { return port_; }

  void Stop() override {
    context_.stop();
    threads_.clear();
  }

 private:
  void Accept() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_accept(asio::make_strand(context_), [this](ErrorCode error, tcp::socket socket) {
      if (error) {  // Out of descriptors, most likely: trying again at once would spin.
        pause_.expires_after(100ms);
        pause_.async_wait([this](ErrorCode) { Accept(); });
        return;
      }
      if (socket.set_option(tcp::no_delay(true), error)) {
        log::Debug("cannot set TCP_NODELAY: " + error.message());
      }
      if (tls_ == nullptr) {
        StartOnItsStrand(std::make_shared<Connection<beast::tcp_stream>>(shared_, std::move(socket)));
      } else if (SSL* session = tls_->NewSession()) {
        StartOnItsStrand(std::make_shared<Connection<TlsStream>>(shared_, std::move(socket), session));
      }
      Accept();
    });
  }

  Shared shared_;
  const TlsIdentity* tls_;
  asio::io_context context_;
  asio::executor_work_guard<asio::io_context::executor_type> busy_ = asio::make_work_guard(context_);
  tcp::acceptor acceptor_;
  int port_ = 0;
  asio::steady_timer pause_{acceptor_.get_executor()};
  std::vector<std::jthread> threads_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(const Options& options, Handler handler) {
  try {
    return std::make_unique<BeastServer>(options, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return FailedError("cannot listen on " + HostInUrl(options.address) + ":" + std::to_string(options.port) +
                       " (" + error.code().message() + ")");
  }
}

}  // namespace gpuslice::http
