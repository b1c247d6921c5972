#include "kube/transfer.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "base/version.h"

namespace gpuslice::kube {
namespace {

// libcurl's own default is a path inside the toolchain that built it.
std::string SystemAuthorities() {
  if (std::string file = Environment("SSL_CERT_FILE"); !file.empty()) return file;
  for (const char* path :
       {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "/etc/ssl/certs/ca-certificates.crt";
}

void SetPem(CURL* handle, Pem pem, CURLoption as_file, CURLoption as_text) {
  if (!pem.text.empty()) {
    curl_blob blob{.data = pem.text.data(), .len = pem.text.size(), .flags = CURL_BLOB_COPY};
    curl_easy_setopt(handle, as_text, &blob);
  } else if (!pem.path.empty()) {
    curl_easy_setopt(handle, as_file, pem.path.c_str());
  }
}

std::string UrlPart(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return "";
  std::string copy = text;
  curl_free(text);
  return copy;
}

std::string FirstVariable(const char* upper, const char* lower) {
  const std::string value = Environment(upper);
  return value.empty() ? Environment(lower) : value;
}

std::string Remedy(CURLcode result) {
  if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
    return "check the kubeconfig's certificate-authority and server name";
  }
  if (result == CURLE_SSL_CERTPROBLEM) return "check the kubeconfig's client certificate and key";
  return "check that it is up, and the kubeconfig's server and proxy";
}

std::string Explain(int status, const std::string& body) {
  std::string message = TextAt(ParseJson(body).value_or(nullptr), "message");
  if (message.empty()) message = Trim(body);
  return fmt::format("{} (HTTP {})", Printable(Shorten(message, 700)), status);
}

}  // namespace

Transfer::Transfer(const Config& config, const Credentials& credentials, const Call& call, Duration timeout)
    : config_(config), call_(call) {
  CURL* const easy = handle();
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, std::max<long>(timeout.count(), 1));
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, 5000L);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, static_cast<long>(call.most_silence.count()));
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  // A burst of calls shares one HTTP/2 connection. Plain HTTP never has one, and must not wait for it.
  curl_easy_setopt(easy, CURLOPT_PIPEWAIT, config.server.starts_with("https") ? 1L : 0L);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Transfer::OnData);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, this);
  if (call.method != "GET") {
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call.method.c_str());
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call.body.c_str());
  }
  SetAddress();
  SetTls(credentials);
  SetHeaders(credentials);
}

Reply Transfer::Finish(CURLcode result) {
  if (body_.size() > call_.most_bytes) {
    return std::unexpected(Failure{.message = fmt::format("the reply from {} is over the limit of {} MiB",
                                                          config_.server, call_.most_bytes >> 20),
                                   .sent = true});
  }
  if (result != CURLE_OK && !ended_by_caller_) {
    long bytes_sent = 0;
    curl_easy_getinfo(handle(), CURLINFO_REQUEST_SIZE, &bytes_sent);
    const char* cause = error_[0] != '\0' ? error_.data() : curl_easy_strerror(result);
    return std::unexpected(
        Failure{.message = fmt::format("no answer from {} at {} ({})", config_.peer, config_.server, cause),
                .remedy = Remedy(result),
                .sent = bytes_sent > 0});
  }
  if (Status() / 100 == 2) return std::move(body_);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(handle(), CURLINFO_RETRY_AFTER, &retry_after);
  return std::unexpected(Failure{
      .status = Status(),
      .message = Explain(Status(), body_),
      .remedy =
          Status() == 401 ? "the credentials have expired or are for another cluster, so log in again" : "",
      .retry_after = std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, 300))});
}

std::size_t Transfer::OnData(char* data, std::size_t size, std::size_t count, void* self) {
  return static_cast<Transfer*>(self)->Receive({data, size * count}) ? size * count : CURL_WRITEFUNC_ERROR;
}

bool Transfer::Receive(std::string_view data) {
  const bool streaming = call_.on_line && Status() / 100 == 2;
  while (streaming && data.contains('\n')) {
    const std::size_t end = data.find('\n');
    body_ += data.substr(0, end);
    data.remove_prefix(end + 1);
    ended_by_caller_ = !Trim(body_).empty() && !call_.on_line(body_);
    if (ended_by_caller_) return false;
    body_.clear();
  }
  body_ += data;
  return body_.size() <= call_.most_bytes;
}

int Transfer::Status() const {
  long status = 0;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

void Transfer::SetAddress() {
  std::string address = config_.server + call_.path;
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  curl_url_set(url.get(), CURLUPART_URL, address.c_str(), CURLU_PATH_AS_IS);
  const std::string host = UrlPart(url.get(), CURLUPART_HOST);
  if (!config_.tls_server_name.empty()) {
    // libcurl checks the certificate against the URL's host, so that is the name, and the connection is
    // redirected.
    curl_url_set(url.get(), CURLUPART_HOST, config_.tls_server_name.c_str(), 0);
    address = UrlPart(url.get(), CURLUPART_URL);
    connect_to_.reset(curl_slist_append(nullptr, ("::" + host + ":").c_str()));
    curl_easy_setopt(handle(), CURLOPT_CONNECT_TO, connect_to_.get());
  }
  curl_easy_setopt(handle(), CURLOPT_URL, address.c_str());
  curl_easy_setopt(handle(), CURLOPT_PATH_AS_IS, 1L);
  SetProxy(host);
}

// As kubectl: proxy-url always applies; the environment's proxy never does to loopback, or to NO_PROXY.
void Transfer::SetProxy(std::string_view host) {
  std::string proxy = config_.proxy;
  std::string exceptions;
  if (proxy.empty() && !config_.is_direct && !ParseAuthority(host).value_or(Authority()).is_loopback) {
    proxy = config_.server.starts_with("https") ? FirstVariable("HTTPS_PROXY", "https_proxy")
                                                : FirstVariable("HTTP_PROXY", "http_proxy");
    exceptions = FirstVariable("NO_PROXY", "no_proxy");
    // libcurl would look for the URL's host in the list, which is that name by now.
    if (!config_.tls_server_name.empty()) {
      if (IsInNoProxy(HostOfUrl(config_.server), exceptions)) proxy.clear();
      exceptions.clear();
    }
  }
  // Go's socks5 lets the proxy look the name up, which libcurl spells socks5h.
  if (proxy.starts_with("socks5:")) proxy.insert(6, "h");
  curl_easy_setopt(handle(), CURLOPT_PROXY, proxy.c_str());
  // By default libcurl would also offer Kerberos, which kubectl does not, and let the proxy choose it.
  curl_easy_setopt(handle(), CURLOPT_SOCKS5_AUTH, CURLAUTH_BASIC);
  curl_easy_setopt(handle(), CURLOPT_NOPROXY, exceptions.c_str());
  if (!proxy.empty()) curl_easy_setopt(handle(), CURLOPT_PROXY_CAINFO, SystemAuthorities().c_str());
}

void Transfer::SetTls(const Credentials& credentials) {
  Pem authority = config_.authority;
  if (authority.text.empty() && authority.path.empty()) authority.path = SystemAuthorities();
  curl_easy_setopt(handle(), CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(handle(), CURLOPT_CAINFO, nullptr);
  SetPem(handle(), authority, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB);
  SetPem(handle(), credentials.certificate, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
  SetPem(handle(), credentials.key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);
  if (config_.insecure) {
    curl_easy_setopt(handle(), CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(handle(), CURLOPT_SSL_VERIFYHOST, 0L);
  }
}

void Transfer::SetHeaders(const Credentials& credentials) {
  std::vector<std::string> lines = config_.impersonation;
  lines.emplace_back("Accept: application/json");
  lines.emplace_back("Expect:");
  lines.push_back("User-Agent: gpuslice/" + std::string(Version()));
  if (!credentials.authorization.empty()) lines.push_back("Authorization: " + credentials.authorization);
  if (call_.method == "PATCH") {
    lines.emplace_back(call_.is_strategic ? "Content-Type: application/strategic-merge-patch+json"
                                          : "Content-Type: application/merge-patch+json");
  } else if (call_.method != "GET") {
    lines.emplace_back("Content-Type: application/json");
  }
  for (const std::string& line : lines) headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  curl_easy_setopt(handle(), CURLOPT_HTTPHEADER, headers_.get());
}

}  // namespace gpuslice::kube
