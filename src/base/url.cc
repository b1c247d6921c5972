#include "base/url.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <boost/url/authority_view.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fmt/ranges.h>

#include "base/text.h"

namespace gpuslice {

std::string UrlEncode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

std::string HostInUrl(const std::string& address) {
  return address.contains(':') ? "[" + address + "]" : address;
}

std::string QueryValue(std::string_view query, std::string_view name) {
  // One entry at a time: browsers leave characters such as | as they are, for which Boost refuses a whole
  // query.
  for (std::string_view entry : absl::StrSplit(query, '&')) {
    if (!absl::ConsumePrefix(&entry, name) || !absl::ConsumePrefix(&entry, "=")) continue;
    boost::urls::encoding_opts as_in_a_form;
    as_in_a_form.space_as_plus = true;
    const auto encoded = boost::urls::make_pct_string_view(entry);
    return encoded ? encoded->decode(as_in_a_form) : std::string(entry);
  }
  return "";
}

std::string HostOfUrl(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  return parsed ? parsed->host_address() : "";
}

bool IsInNoProxy(std::string_view host, std::string_view list) {
  // An IPv4 address is mapped into IPv6.
  const auto bits_of = [](std::string_view address) {
    const auto v4 = boost::urls::parse_ipv4_address(address);
    const auto v6 = v4 ? boost::urls::ipv6_address(*v4) : boost::urls::parse_ipv6_address(address);
    return v6 ? fmt::format("{:08b}", fmt::join(v6->to_bytes(), "")) : "";
  };
  const std::string bits = bits_of(host);
  return std::ranges::any_of(SplitWords(Lowercase(list)), [&](const std::string& entry) {
    if (entry == "*") return true;
    if (bits.empty()) return ("." + Lowercase(host)).ends_with(entry.starts_with('.') ? entry : "." + entry);
    const std::vector<std::string> parts = Split(entry, '/');
    const std::int64_t length =
        parts.size() == 2 ? ParseInteger(parts[1]).value_or(128) + (entry.contains(':') ? 0 : 96) : 128;
    return !parts.empty() && bits_of(parts[0]).starts_with(bits.substr(0, static_cast<std::size_t>(length)));
  });
}

std::optional<Authority> ParseAuthority(std::string_view text) {
  using boost::urls::host_type;
  const auto parsed = boost::urls::parse_authority(text);
  if (!parsed || parsed->has_userinfo()) return std::nullopt;
  const bool is_ipv4 = parsed->host_type() == host_type::ipv4;
  const bool is_ipv6 = parsed->host_type() == host_type::ipv6;
  return Authority{.is_address = is_ipv4 || is_ipv6,
                   .is_loopback = (is_ipv4 && parsed->host_ipv4_address().is_loopback()) ||
                                  (is_ipv6 && parsed->host_ipv6_address().is_loopback()) ||
                                  EqualsIgnoreCase(parsed->host(), "localhost"),
                   .has_port = parsed->port_number() != 0};
}

}  // namespace gpuslice
