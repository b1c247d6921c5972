#include "report/web/page.h"

#include "base/text.h"
#include "base/url.h"
#include "embedded.h"

namespace gpuslice::report {
namespace {

// The browser's work, the reply's size and the calls to agents stay the same in a cluster of any size.
constexpr std::size_t kNodesOnPage = 50;

bool IsLoopback(std::string_view host) {
  return host == "::1" || ParseAuthority(host).value_or({}).is_loopback;
}

http::Response Served(std::string_view type, std::string_view body, int status = 200) {
  return {.status = status,
          .content_type = std::string(type) + "; charset=utf-8",
          .body = std::string(body),
          .headers = {
              {"Content-Security-Policy",
               "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
               "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
              {"Cache-Control", "no-store"}}};
}

Selection SelectionIn(const std::string& query) {
  const auto position = [&](const char* name) {
    return static_cast<std::size_t>(
        std::max<std::int64_t>(ParseInteger(QueryValue(query, name)).value_or(0), 0));
  };
  return {.ns = QueryValue(query, "namespace"),
          .node = QueryValue(query, "node"),
          .model = QueryValue(query, "model"),
          .pod = QueryValue(query, "pod"),
          .puts_trouble_first = true,
          .first_node = position("from"),
          .first_waiter = position("waitingFrom"),
          .most_shown = kNodesOnPage};
}

http::Response StatusReply(const Result<Status>& status) {
  if (!status) return Served("text/plain", status.error().Text() + "\n", 503);
  Json reply = ToJson(*status);
  reply.as_object()["page"] = {
      {"from", status->first_node},
      {"waitingFrom", status->first_waiter},
      {"size", kNodesOnPage},
      {"namespaces", JsonArray(status->all_namespaces.begin(), status->all_namespaces.end())},
      {"models", JsonArray(status->all_models.begin(), status->all_models.end())}};
  return Served("application/json", ToText(reply));
}

http::Response AssetAt(const std::string& path) {
  if (path == "/") return Served("text/html", kPageHtml);
  if (path == "/page.css") return Served("text/css", kPageStyle);
  if (path == "/page.js") return Served("text/javascript", kPageScript);
  if (path == "/draw.js") return Served("text/javascript", kDrawScript);
  if (path == "/elements.js") return Served("text/javascript", kElementsScript);
  return Served("text/plain", "the status page is at /\n", 404);
}

}  // namespace

Result<std::unique_ptr<http::Server>> ServePage(const std::string& address, int port, StatusSource source) {
  return http::Server::Start(
      {.address = address, .port = port}, [is_private = IsLoopback(address), source = std::move(source)](
                                              const http::Request& request, const http::Respond& respond) {
        if (request.method != "GET" && request.method != "HEAD") {
          respond(Served("text/plain", "the status page is read-only; use GET\n", 405));
        } else if (is_private && !IsLoopback(request.host)) {
          respond(Served("text/plain", "this page is private; open it as 127.0.0.1 or localhost\n", 403));
        } else if (request.path == "/status.json") {
          source(SelectionIn(request.query),
                 [respond](const Result<Status>& status) { respond(StatusReply(status)); });
        } else {
          respond(AssetAt(request.path));
        }
      });
}

}  // namespace gpuslice::report
