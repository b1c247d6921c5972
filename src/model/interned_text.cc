#include "model/interned_text.h"

#include <absl/base/no_destructor.h>
#include <absl/container/flat_hash_map.h>

#include <mutex>

namespace gpuslice {
namespace {

struct TextPool {
  std::mutex mutex;
  // Each key views the text of its value.
  absl::flat_hash_map<std::string_view, std::weak_ptr<const std::string>> texts;
};

TextPool& Pool() {
  static absl::NoDestructor<TextPool> pool;
  return *pool;
}

void DropFromPool(const std::string* text) {
  const std::unique_ptr<const std::string> owned(text);
  const std::scoped_lock lock(Pool().mutex);
  // Another thread may have replaced the entry since the last user went.
  const auto entry = Pool().texts.find(*text);
  if (entry != Pool().texts.end() && entry->first.data() == text->data()) Pool().texts.erase(entry);
}

}  // namespace

InternedText::InternedText(std::string_view text) {
  if (text.empty()) return;
  const std::scoped_lock lock(Pool().mutex);
  if (const auto entry = Pool().texts.find(text); entry != Pool().texts.end()) {
    text_ = entry->second.lock();
    if (text_) return;
    Pool().texts.erase(entry);
  }
  text_ = std::shared_ptr<const std::string>(new std::string(text), DropFromPool);
  Pool().texts.emplace(*text_, text_);
}

}  // namespace gpuslice
