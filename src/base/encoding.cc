#include "base/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

#include "base/files.h"

namespace gpuslice {

Result<std::string> ToUtf8(std::string bytes) {
  const auto size = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark = 0;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  // ICU's detector of charsets goes by the letters of a language, which a table of names and numbers lacks.
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), size, &status);
  if (marked != nullptr || status == U_INVALID_CHAR_FOUND) {
    const icu::UnicodeString text(bytes.data() + mark, size - mark,
                                  marked != nullptr ? marked : "windows-1252");
    bytes.clear();
    text.toUTF8String(bytes);
  }
  if (bytes.contains('\0')) return InvalidError("is not text in a known encoding", "save it as UTF-8");
  return bytes;
}

Result<std::string> ReadTextFile(const std::string& path, std::size_t limit_mib) {
  return ReadFile(path, limit_mib).and_then([&](std::string bytes) {
    // A workbook is a ZIP or an OLE file. The last is gzip.
    if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0") ||
        bytes.starts_with("\x1F\x8B")) {
      return Result<std::string>(
          InvalidError(path + " is a workbook or an archive", "unpack it, or save it as CSV"));
    }
    return ToUtf8(std::move(bytes)).transform_error([&](const Error& why) { return why.Within(path + " "); });
  });
}

}  // namespace gpuslice
