#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuslice {

// Percent-encodes all but unreserved characters, for one segment of a path or one value of a query.
std::string UrlEncode(std::string_view text);

// An IPv6 address gets its brackets.
std::string HostInUrl(const std::string& address);

// The value of `name` in a URL's query, or "". It is decoded unless it has a broken escape.
std::string QueryValue(std::string_view query, std::string_view name);

// With no brackets. "" if the text is no URL.
std::string HostOfUrl(std::string_view url);

// Whether the value of NO_PROXY has the host: as a domain that it is in, an address, or a CIDR range.
bool IsInNoProxy(std::string_view host, std::string_view list);

struct Authority {
  bool is_address = false;   // Else its host is a name.
  bool is_loopback = false;  // The name localhost is.
  bool has_port = false;
};

// Reads HOST or HOST:PORT, and nothing more.
std::optional<Authority> ParseAuthority(std::string_view text);

}  // namespace gpuslice
