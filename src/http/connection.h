#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <atomic>

#include "base/log.h"
#include "http/connection_limiter.h"
#include "http/server.h"

// One client's requests and replies. Only server.cc includes it.
namespace gpuslice::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using TlsStream = asio::ssl::stream<beast::tcp_stream>;
using ErrorCode = boost::system::error_code;
using namespace std::chrono_literals;

// Longer than the 90 s after which Go closes an idle connection: it does not retry a POST on one that we
// closed.
inline constexpr auto kIdleLimit = 180s;
inline constexpr auto kTransferLimit = 60s;

inline constexpr std::size_t kReadSize = 64 << 10;
inline constexpr std::ptrdiff_t kMostHeaderFields = 200;

// Beast's own sets aside whatever length a client claims. This one grows with what has come.
struct GrowingBody {
  using value_type = std::string;

  class reader {  // NOLINT(readability-identifier-naming): Beast's name.
   public:
    template <class Header>
    reader(Header& /*header*/, std::string& body) : body_(body) {}

    static void init(const boost::optional<std::uint64_t>& /*length*/, ErrorCode& error) { error = {}; }
    static void finish(ErrorCode& error) { error = {}; }
    std::size_t put(const asio::const_buffer& piece, ErrorCode& error) {
      error = {};
      body_.append(static_cast<const char*>(piece.data()), piece.size());
      return piece.size();
    }

   private:
    std::string& body_;
  };
};

struct Shared {
  Handler handler;
  std::size_t body_limit = 0;
  ConnectionLimiter limiter;
  std::atomic<int> unanswered = 0;
};

// NOLINTBEGIN(misc-no-recursion): each step only queues the next.
template <class Stream>
class Connection : public std::enable_shared_from_this<Connection<Stream>> {
 public:
  template <class... Arguments>
  explicit Connection(Shared& shared, Arguments&&... arguments)
      : stream_(std::forward<Arguments>(arguments)...), shared_(shared) {}

  // Its eviction can come at any time, so even this runs on its strand.
  friend void StartOnItsStrand(const std::shared_ptr<Connection>& self) {
    asio::post(self->stream_.get_executor(), [self] { self->Start(); });
  }

 private:
  void Start() {
    slot_ = std::make_unique<ConnectionLimiter::Slot>(
        shared_.limiter, [weak = this->weak_from_this(), executor = stream_.get_executor()] {
          asio::post(executor, [weak] {
            if (const auto self = weak.lock()) self->Evict();
          });
        });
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

  using Parser = beast::http::request_parser<GrowingBody>;

  beast::tcp_stream& Socket() { return beast::get_lowest_layer(stream_); }

  // The notice goes only as far as it can without waiting, and never into a reply or a TLS session.
  void Evict() {
    static constexpr std::string_view kNotice =
        "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"
        "the server has too many connections or bytes on their way, and this one was the slowest; try "
        "again\n";
    if (!std::is_same_v<Stream, TlsStream> && !is_answering_)
      send(Socket().socket().native_handle(), kNotice.data(), kNotice.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    Socket().close();
  }

  void ReadHeader() {
    is_answering_ = false;
    buffer_.shrink_to_fit();
    slot_->WaitForClient();
    parser_ = std::make_unique<Parser>();
    parser_->body_limit(shared_.body_limit);
    parser_->header_limit(64 << 10);
    Socket().expires_after(kIdleLimit);
    beast::http::async_read_some(stream_, buffer_, *parser_, Then(&Connection::OnHeader));
  }

  // One handler type for every step keeps Beast's templates from being built again for each.
  using Step = std::function<void(ErrorCode, std::size_t)>;
  Step Then(void (Connection::*step)(ErrorCode)) {
    return [self = this->shared_from_this(), step](ErrorCode error, std::size_t) { (*self.*step)(error); };
  }

  void OnHeader(ErrorCode error) {
    const auto& fields = parser_->get();
    if (!error && std::distance(fields.begin(), fields.end()) > kMostHeaderFields)
      error = beast::http::error::header_limit;
    if (!error && !parser_->is_header_done()) {
      slot_->Hold(buffer_.capacity() + kReadSize);
      beast::http::async_read_some(stream_, buffer_, *parser_, Then(&Connection::OnHeader));
      return;
    }
    slot_->WaitForClient();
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
    if (error || parser_->is_done()) {
      OnRequest(error);
      return;
    }
    buffer_.reserve(kReadSize);  // Beast reads only as much at a time as the buffer already has room for.
    slot_->Hold(buffer_.capacity() + parser_->get().body().size());
    beast::http::async_read_some(stream_, buffer_, *parser_, Then(&Connection::ReadBody));
  }

  void OnRequest(ErrorCode error) {
    const bool is_http_error = error.category() == make_error_code(beast::http::error::bad_method).category();
    if (error == beast::http::error::end_of_stream || (error && !is_http_error)) return;
    ++shared_.unanswered;
    is_answering_ = true;
    slot_->WaitForServer();
    slot_->Hold(0);
    auto& message = parser_->get();
    keep_alive_ = !error && message.keep_alive();
    if (error && error != beast::http::error::body_limit) {
      std::string().swap(message.body());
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
          TooLargeError("larger than the limit of " + std::to_string(shared_.body_limit >> 20) + " MiB");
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
    slot_->WaitForClient();
    slot_->Hold(response_.body().size());
    Socket().expires_after(kTransferLimit);
    beast::http::async_write(stream_, response_, Then(&Connection::OnWritten));
  }

  void OnWritten(ErrorCode error) {
    --shared_.unanswered;
    std::string().swap(response_.body());  // Assigning an empty one would keep the memory.
    slot_->Hold(0);
    if (error) return;
    if (keep_alive_) {
      ReadHeader();
      return;
    }
    // Closing with input unread would reset the connection, and the client might never see the reply.
    Socket().expires_after(10s);
    Discard(Socket().socket().shutdown(asio::ip::tcp::socket::shutdown_send, error));
  }

  void Discard(ErrorCode error) {
    buffer_.clear();
    if (!error) Socket().async_read_some(buffer_.prepare(kReadSize / 8), Then(&Connection::Discard));
  }

  Stream stream_;
  Shared& shared_;
  beast::flat_buffer buffer_;
  std::unique_ptr<Parser> parser_;
  beast::http::response<beast::http::string_body> response_;
  std::unique_ptr<ConnectionLimiter::Slot> slot_;
  bool keep_alive_ = false;
  bool is_answering_ = false;
};
// NOLINTEND(misc-no-recursion)

}  // namespace gpuslice::http
