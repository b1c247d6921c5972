#include "http/health.h"

namespace gpuslice::http {

std::optional<Response> AnswerProbe(const std::string& path, const WhyNotReady& why_not_ready) {
  if (path != "/healthz" && path != "/readyz") return std::nullopt;
  const std::string why = path == "/readyz" ? why_not_ready() : "";
  return why.empty() ? Response{.body = "ok\n"} : Response{.status = 503, .body = why + "\n"};
}

Result<std::unique_ptr<Server>> ServeProbes(const std::string& address, int port, WhyNotReady why_not_ready,
                                            std::map<std::string, Handler> more) {
  if (port == 0) return nullptr;
  Response unknown{.status = 404, .body = "the routes are /healthz, /readyz"};
  for (const auto& [path, handler] : more) unknown.body += ", " + path;
  unknown.body += '\n';
  return Server::Start({.address = address, .port = port},
                       [why = std::move(why_not_ready), more = std::move(more), unknown](
                           const Request& request, const Respond& respond) {
                         if (const auto route = more.find(request.path); route != more.end()) {
                           route->second(request, respond);
                         } else {
                           respond(AnswerProbe(request.path, why).value_or(unknown));
                         }
                       });
}

}  // namespace gpuslice::http
