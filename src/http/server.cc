#include "http/server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/log.h"

namespace gpuslice::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using TlsStream = asio::ssl::stream<beast::tcp_stream>;
using ErrorCode = boost::system::error_code;
using namespace std::chrono_literals;

// Longer than the 90 s after which Go closes an idle connection: it does not retry a POST on one that we
// closed.
constexpr auto kIdleLimit = 180s;
constexpr auto kTransferLimit = 60s;

struct Shared {
  Handler handler;
  std::size_t body_limit = 0;
  std::atomic<int> unanswered = 0;
};

// NOLINTBEGIN(misc-no-recursion): each step only queues the next.
template <class Stream>
class Connection : public std::enable_shared_from_this<Connection<Stream>> {
 public:
  template <class... Arguments>
  explicit Connection(Shared& shared, Arguments&&... arguments)
      : stream_(std::forward<Arguments>(arguments)...), shared_(shared) {}

  void Start() {
    if constexpr (std::is_same_v<Stream, TlsStream>) {
      Socket().expires_after(10s);
      stream_.async_handshake(TlsStream::server, [self = this->shared_from_this()](ErrorCode error) {
        if (error) {
          log::Debug("a TLS handshake failed: " + error.message());
        } else {
          self->ReadHeader();
        }
      });
    } else {
      ReadHeader();
    }
  }

 private:
  using Parser = beast::http::request_parser<beast::http::string_body>;

  beast::tcp_stream& Socket() { return beast::get_lowest_layer(stream_); }

  void ReadHeader() {
    parser_ = std::make_unique<Parser>();
    parser_->body_limit(shared_.body_limit);
    parser_->header_limit(64 << 10);
    Socket().expires_after(kIdleLimit);
    beast::http::async_read_header(stream_, buffer_, *parser_, Then(&Connection::OnHeader));
  }

  // One handler type for every step keeps Beast's templates from being built again for each.
  using Step = std::function<void(ErrorCode, std::size_t)>;
  Step Then(void (Connection::*step)(ErrorCode)) {
    return [self = this->shared_from_this(), step](ErrorCode error, std::size_t) { (*self.*step)(error); };
  }

  void OnHeader(ErrorCode error) {
    Socket().expires_after(kTransferLimit);
    if (error) {
      OnRequest(error);
    } else if (beast::iequals(parser_->get()[beast::http::field::expect], "100-continue")) {
      static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      asio::async_write(stream_, asio::buffer(kContinue), Then(&Connection::ReadBody));
    } else {
      ReadBody({});
    }
  }

  void ReadBody(ErrorCode error) {
    buffer_.reserve(64 << 10);  // Beast reads only as much at a time as the buffer already has room for.
    if (!error) beast::http::async_read(stream_, buffer_, *parser_, Then(&Connection::OnRequest));
  }

  void OnRequest(ErrorCode error) {
    const bool is_http_error = error.category() == make_error_code(beast::http::error::bad_method).category();
    if (error == beast::http::error::end_of_stream || (error && !is_http_error)) return;
    ++shared_.unanswered;
    auto& message = parser_->get();
    keep_alive_ = !error && message.keep_alive();
    if (error && error != beast::http::error::body_limit) {
      Write({.status = 400, .body = "this is not a valid HTTP request: " + error.message() + "\n"});
      return;
    }
    const std::string_view target = message.target();
    const std::string_view path = target.substr(0, target.find('?'));
    Request request{.method = message.method_string(),
                    .host = message[beast::http::field::host],
                    .path = std::string(path),
                    .query = std::string(target.substr(std::min(path.size() + 1, target.size()))),
                    .body = std::move(message.body())};
    if (error) {
      request.body =
          std::unexpected("larger than the limit of " + std::to_string(shared_.body_limit >> 20) + " MiB");
    }
    try {
      shared_.handler(request, [self = this->shared_from_this()](Response response) {
        asio::post(self->stream_.get_executor(),
                   [self, reply = std::move(response)]() mutable { self->Write(std::move(reply)); });
      });
    } catch (const std::exception& failure) {
      log::Error(request.path + " failed: " + failure.what());
      Write({.status = 500, .body = std::string(failure.what()) + "\n"});
    }
  }

  void Write(Response response) {
    response_ = {};
    response_.result(static_cast<unsigned>(response.status));
    response_.set(beast::http::field::content_type, response.content_type);
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.keep_alive(keep_alive_);
    response_.content_length(response.body.size());
    if (parser_->get().method() != beast::http::verb::head) response_.body() = std::move(response.body);
    Socket().expires_after(kTransferLimit);
    beast::http::async_write(stream_, response_, Then(&Connection::OnWritten));
  }

  void OnWritten(ErrorCode error) {
    --shared_.unanswered;
    response_ = {};
    if (error) return;
    if (keep_alive_) {
      ReadHeader();
      return;
    }
    // Closing with input unread would reset the connection, and the client might never see the reply.
    Socket().expires_after(10s);
    Discard(Socket().socket().shutdown(tcp::socket::shutdown_send, error));
  }

  void Discard(ErrorCode error) {
    buffer_.clear();
    if (!error) Socket().async_read_some(buffer_.prepare(64 << 10), Then(&Connection::Discard));
  }

  Stream stream_;
  Shared& shared_;
  beast::flat_buffer buffer_;
  std::unique_ptr<Parser> parser_;
  beast::http::response<beast::http::string_body> response_;
  bool keep_alive_ = false;
};

class BeastServer final : public Server {
 public:
  // Throws what Asio throws.
  BeastServer(const Options& options, Handler handler)
      : shared_{.handler = std::move(handler), .body_limit = options.body_limit},
        tls_(options.tls),
        acceptor_(asio::make_strand(context_),
                  tcp::endpoint(
                      asio::ip::make_address(options.address == "localhost" ? "127.0.0.1" : options.address),
                      static_cast<std::uint16_t>(options.port))) {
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
        std::make_shared<Connection<beast::tcp_stream>>(shared_, std::move(socket))->Start();
      } else if (SSL* session = tls_->NewSession()) {
        std::make_shared<Connection<TlsStream>>(shared_, std::move(socket), session)->Start();
      }
      Accept();
    });
  }

  Shared shared_;
  const TlsIdentity* tls_;
  asio::io_context context_;
  asio::executor_work_guard<asio::io_context::executor_type> busy_ = asio::make_work_guard(context_);
  tcp::acceptor acceptor_;
  const int port_ = acceptor_.local_endpoint().port();
  asio::steady_timer pause_{acceptor_.get_executor()};
  std::vector<std::jthread> threads_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(const Options& options, Handler handler) {
  try {
    return std::make_unique<BeastServer>(options, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return std::unexpected("cannot listen on " + options.address + ":" + std::to_string(options.port) + " (" +
                           error.code().message() + ")");
  }
}

}  // namespace gpuslice::http
