#include "base/yaml.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <spanstream>

#include "base/text.h"

namespace gpuslice {
namespace {

constexpr std::size_t kMostCopiedBytes = std::size_t{64} << 20;
constexpr std::size_t kBytesOfAValue = 64;
constexpr std::size_t kMostRepeatedKeys = 5;

// By YAML 1.1, which is what kubectl reads.
Json TypedScalar(const std::string& text) {
  if (bool truth = false; text.size() <= 5 && YAML::convert<bool>::decode(YAML::Node(text), truth))
    return truth;
  if (text.find_first_of("+-.0123456789") != 0) return boost::json::string(text);
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  if (std::int64_t whole = 0; YAML::convert<std::int64_t>::decode(YAML::Node(digits), whole)) return whole;
  double number = 0;
  if (!absl::SimpleAtod(digits, &number) || !std::isfinite(number)) return boost::json::string(text);
  return number == std::floor(number) && std::abs(number) < 1e18 ? Json(static_cast<std::int64_t>(number))
                                                                 : Json(number);
}

// Builds JSON from the parser's events. yaml-cpp's own tree takes 25 times the memory of the text.
class JsonBuilder final : public YAML::EventHandler {
 public:
  JsonBuilder(const YamlOptions& options, std::size_t first_line, std::size_t& copied_bytes)
      : options_(options), first_line_(first_line), copied_bytes_(copied_bytes) {}

  [[nodiscard]] std::size_t LineOf(const YAML::Mark& mark) const {
    return first_line_ + static_cast<std::size_t>(std::max(mark.line, 0));
  }
  YamlDocument Take() { return std::exchange(document_, {}); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp would make empty documents of a stray comma for ever.
    if (mark.pos == std::exchange(start_, mark.pos)) throw YAML::Exception(mark, "unexpected character");
    document_.line = LineOf(mark);
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { Add({}, mark, anchor); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const bool is_key = !open_.empty() && open_.back().built.value.is_object() && !open_.back().key;
    const bool is_typed = options_.has_types && !is_key && tag != "!" && tag != "tag:yaml.org,2002:str";
    Add({.value = is_typed ? TypedScalar(text) : Json(text), .bytes = kBytesOfAValue + text.size()}, mark,
        anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);  // One that is still open would contain itself.
    CheckDepth(mark, found != anchors_.end() ? found->second.depth : options_.most_depth + 1);
    Add(CopyOf(anchors_.at(anchor), mark), mark, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(JsonArray(), mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(JsonObject(), mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  struct Built {
    Json value;
    std::size_t bytes = kBytesOfAValue;
    std::size_t depth = 0;
  };

  struct Collection {
    Built built;
    YAML::Mark mark;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<std::string> key;  // The one that waits for its value.
    JsonArray merged;                // What its merge keys name.
  };

  void CheckDepth(const YAML::Mark& mark, std::size_t more) const {
    if (open_.size() + more > options_.most_depth)
      throw YAML::Exception(mark, fmt::format("it is nested more than {} deep", options_.most_depth));
  }

  // A few lines of aliases can stand for gigabytes.
  Built CopyOf(const Built& built, const YAML::Mark& mark) {
    copied_bytes_ += built.bytes;
    if (copied_bytes_ > kMostCopiedBytes)
      throw YAML::Exception(mark, "its aliases expand to more than 64 MiB");
    return built;
  }

  void Open(Json empty, const YAML::Mark& mark, YAML::anchor_t anchor) {
    CheckDepth(mark, 1);
    open_.push_back({.built = {.value = std::move(empty), .depth = 1}, .mark = mark, .anchor = anchor});
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    for (const Json& merged : closed.merged) {
      for (const auto& member : MembersOf(merged))
        closed.built.value.get_object().emplace(member.key(), member.value());
    }
    Add(std::move(closed.built), closed.mark, closed.anchor);
  }

  void Add(Built built, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = CopyOf(built, mark);
    if (open_.empty()) {
      document_.value = std::move(built.value);
      return;
    }
    Collection& parent = open_.back();
    parent.built.bytes += built.bytes;
    parent.built.depth = std::max(parent.built.depth, built.depth + 1);
    if (JsonArray* items = parent.built.value.if_array()) {
      items->push_back(std::move(built.value));
    } else if (!parent.key) {
      const std::string& key = parent.key.emplace(TextOf(built.value));
      if (parent.built.value.get_object().contains(key)) NoteRepeated(key, mark);
    } else {
      SetMember(parent, *parent.key, std::move(built.value));
      parent.key.reset();
    }
  }

  static void SetMember(Collection& map, const std::string& key, Json value) {
    if (key != "<<") {
      map.built.value.get_object()[key] = std::move(value);
    } else if (value.is_array()) {
      map.merged.insert(map.merged.end(), value.get_array().begin(), value.get_array().end());
    } else {
      map.merged.push_back(std::move(value));
    }
  }

  void NoteRepeated(const std::string& key, const YAML::Mark& mark) {
    const bool is_outermost = open_.size() == 1;
    std::vector<YamlDocument::RepeatedKey>& repeated = document_.repeated_keys;
    if (repeated.size() < kMostRepeatedKeys || (is_outermost && !repeated.back().is_outermost))
      repeated.push_back({.key = key, .line = LineOf(mark), .is_outermost = is_outermost});
  }

  const YamlOptions& options_;
  std::size_t first_line_;
  std::size_t& copied_bytes_;
  int start_ = -1;
  YamlDocument document_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Built> anchors_;
};

// The text up to the next line that starts a document. Nothing in YAML can hide such a line.
std::string_view FirstPartOf(std::string_view text) {
  for (std::size_t at = text.find("\n---"); at != std::string_view::npos; at = text.find("\n---", at + 1)) {
    if (Trim(text.substr(at + 4, 1)).empty()) return text.substr(0, at + 1);
  }
  return text;
}

Result<> ReadPart(std::string_view part, JsonBuilder& builder,
                  const std::function<Result<>(YamlDocument)>& use) {
  std::ispanstream stream{std::span<const char>(part)};
  try {
    for (YAML::Parser parser(stream); parser.HandleNextDocument(builder);) {
      YamlDocument document = builder.Take();
      if (document.value->is_null()) continue;
      if (Result<> used = use(std::move(document)); !used) return used;
    }
    return {};
  } catch (const YAML::Exception& error) {
    const std::size_t line = builder.LineOf(error.mark);
    return use({.value = InvalidError(fmt::format("line {}: {}", line, error.msg)), .line = line});
  }
}

void EmitText(YAML::Emitter& out, const std::string& text, bool is_quoted) {
  const bool has_controls = Printable(text) != text;
  if (has_controls) out << YAML::EscapeNonAscii;
  if (has_controls || is_quoted) out << YAML::DoubleQuoted;
  out << text;
}

void Emit(YAML::Emitter& out, const Json& value) {  // NOLINT(misc-no-recursion): our own few levels.
  if (value.is_string()) {
    EmitText(out, std::string(TextOf(value)), /*is_quoted=*/true);
  } else if (value.is_array()) {
    out << (ItemsOf(value).empty() ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Json& item : ItemsOf(value)) Emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& member : MembersOf(value)) {
      EmitText(out << YAML::Key, std::string(member.key()), /*is_quoted=*/false);
      Emit(out << YAML::Value, member.value());
    }
    out << YAML::EndMap;
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << ToPrintableText(value);
  }
}

}  // namespace

Result<> ForEachYamlDocument(std::string_view text, const YamlOptions& options,
                             const std::function<Result<>(YamlDocument)>& use) {
  // YAML lets a CR alone end a line, but yaml-cpp does not.
  const std::string with_line_feeds =
      text.contains('\r') ? absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}) : "";
  if (!with_line_feeds.empty()) text = with_line_feeds;
  std::size_t copied_bytes = 0;
  for (std::size_t line = 1; !text.empty() && copied_bytes <= kMostCopiedBytes;) {
    const std::string_view part = FirstPartOf(text);
    JsonBuilder builder(options, line, copied_bytes);
    // JSON is YAML too, but yaml-cpp reads it slowly, and refuses how it escapes characters past U+FFFF.
    Result<Json> json = ParseJson(absl::StripPrefix(part, "---"));
    Result<> used = json && json->is_structured() ? use({.value = std::move(json), .line = line})
                                                  : ReadPart(part, builder, use);
    if (!used) return used;
    line += static_cast<std::size_t>(std::ranges::count(part, '\n'));
    text.remove_prefix(part.size());
  }
  return {};
}

Result<std::vector<Json>> ParseYamlDocuments(std::string_view text) {
  std::vector<Json> documents;
  const auto keep = [&](YamlDocument document) {
    return std::move(document.value).transform([&](Json value) { documents.push_back(std::move(value)); });
  };
  return ForEachYamlDocument(text, {}, keep).transform([&] { return std::move(documents); });
}

Result<Json> ParseYaml(std::string_view text) {
  return ParseYamlDocuments(text).transform(
      [](std::vector<Json> documents) { return documents.empty() ? Json() : std::move(documents.front()); });
}

std::string ToYaml(const Json& value) {
  YAML::Emitter out;
  Emit(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace gpuslice
