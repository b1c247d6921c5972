#include "simulate/encoding.h"

#include <iconv.h>

#include <cstdint>
#include <optional>

namespace gpuslice::simulate {
namespace {

std::optional<std::string> Decode(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(3 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t spare = text.size();
  iconv(converter, &from, &unread, &to, &spare);
  iconv_close(converter);
  text.resize(text.size() - spare);
  return unread == 0 ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

Result<std::string> ToUtf8(std::string bytes) {
  const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::optional<std::string> text = Decode(bytes, is_wide ? "UTF-16" : "UTF-8");
  if (!text && !is_wide) text = Decode(bytes, "WINDOWS-1252");
  if (!text || text->contains('\0'))
    return InvalidError("is not text in a known encoding", "save it as UTF-8");
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  return std::move(*text);
}

}  // namespace gpuslice::simulate
