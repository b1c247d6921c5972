#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value_stack.hpp>

#include <vector>

#include "base/json.h"

namespace gpuslice {
namespace {

using boost::system::error_code;

constexpr std::size_t kMostValues = 16'000'000;

boost::json::parse_options JsonOptions() {
  boost::json::parse_options options;
  options.max_depth = 128;
  return options;
}

boost::json::storage_ptr NewArena() {
  return boost::json::make_shared_resource<boost::json::monotonic_resource>();
}

std::unexpected<Error> JsonError(const error_code& error) {
  if (error == boost::json::error::too_deep) return TooLargeError("nested deeper than the limit of 128");
  return InvalidError("not valid JSON (" + error.message() + ")");
}

// Builds a document from the parser's events, with no items in the lists under one key. With no key it builds
// nothing, and only counts. The parser prescribes the names.
// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter,readability-convert-member-functions-to-static)
class Pruner {
 public:
  using Text = boost::json::string_view;
  static constexpr std::size_t max_object_size = JsonObject::max_size();
  static constexpr std::size_t max_array_size = JsonArray::max_size();
  static constexpr std::size_t max_key_size = boost::json::string::max_size();
  static constexpr std::size_t max_string_size = boost::json::string::max_size();

  explicit Pruner(std::optional<std::string_view> key) : key_(key) { stack_.reset(NewArena()); }

  [[nodiscard]] bool HasTooMany() const { return !key_ && values_ > kMostValues; }
  Json Release() { return stack_.release(); }

  bool on_document_begin(error_code&) { return true; }
  bool on_document_end(error_code&) { return true; }
  bool on_comment_part(Text, error_code&) { return true; }
  bool on_comment(Text, error_code&) { return true; }
  bool on_number_part(Text, error_code&) { return true; }

  bool on_object_begin(error_code&) {
    under_key_.push_back(IsUnderKey());
    return true;
  }
  bool on_object_end(std::size_t size, error_code& error) {
    under_key_.pop_back();
    return Add(error, [&] { stack_.push_object(size); });
  }
  bool on_array_begin(error_code&) {
    if (IsUnderKey()) ++pruned_lists_;
    return true;
  }
  bool on_array_end(std::size_t size, error_code& error) {
    const bool is_pruned = IsUnderKey();
    if (is_pruned) --pruned_lists_;
    return Add(error, [&] { stack_.push_array(is_pruned ? 0 : size); });
  }
  bool on_key_part(Text part, std::size_t, error_code&) {
    name_ += part;
    return true;
  }
  bool on_key(Text part, std::size_t, error_code&) {
    name_ += part;
    under_key_.back() = name_ == key_ || under_key_[under_key_.size() - 2];
    if (IsBuilding()) stack_.push_key(name_);
    name_.clear();
    return true;
  }
  bool on_string_part(Text part, std::size_t, error_code&) {
    if (IsBuilding()) stack_.push_chars(part);
    return true;
  }
  bool on_string(Text part, std::size_t, error_code& error) {
    return Add(error, [&] { stack_.push_string(part); });
  }
  bool on_int64(std::int64_t number, Text, error_code& error) {
    return Add(error, [&] { stack_.push_int64(number); });
  }
  bool on_uint64(std::uint64_t number, Text, error_code& error) {
    return Add(error, [&] { stack_.push_uint64(number); });
  }
  bool on_double(double number, Text, error_code& error) {
    return Add(error, [&] { stack_.push_double(number); });
  }
  bool on_bool(bool value, error_code& error) {
    return Add(error, [&] { stack_.push_bool(value); });
  }
  bool on_null(error_code& error) {
    return Add(error, [&] { stack_.push_null(); });
  }

 private:
  [[nodiscard]] bool IsUnderKey() const { return under_key_.back(); }
  [[nodiscard]] bool IsBuilding() const { return key_ && pruned_lists_ == 0; }

  bool Add(error_code& error, const auto& push) {
    ++values_;
    if (IsBuilding()) push();
    if (HasTooMany()) error = boost::json::error::array_too_large;
    return !HasTooMany();
  }

  std::optional<std::string_view> key_;
  boost::json::value_stack stack_;
  std::vector<bool> under_key_ = {false};  // Of the document, and of the latest member of each open object.
  std::string name_;
  int pruned_lists_ = 0;  // Those that are open.
  std::size_t values_ = 0;
};
// NOLINTEND(readability-identifier-naming,readability-named-parameter,readability-convert-member-functions-to-static)

error_code ParseWhole(boost::json::basic_parser<Pruner>& parser, std::string_view text) {
  error_code error;
  const std::size_t read = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  return !error && read < text.size() ? boost::json::error::extra_data : error;
}

}  // namespace

Result<Json> ParseJson(std::string_view text) {
  error_code error;
  Json value = boost::json::parse(text, error, NewArena(), JsonOptions());
  if (error) return JsonError(error);
  return value;
}

Result<Json> ParseRequestJson(std::string_view text) {
  if (text.size() > 2 * kMostValues) {  // A value and its comma take two bytes.
    boost::json::basic_parser<Pruner> counter(JsonOptions(), std::nullopt);
    const error_code error = ParseWhole(counter, text);
    if (counter.handler().HasTooMany()) return TooLargeError("over the limit of 16 million values");
    if (error) return JsonError(error);
  }
  return ParseJson(text);
}

Result<Json> ParseJsonWithoutLists(std::string_view text, std::string_view key) {
  boost::json::basic_parser<Pruner> parser(JsonOptions(), key);
  if (const error_code error = ParseWhole(parser, text)) return JsonError(error);
  return parser.handler().Release();
}

}  // namespace gpuslice
