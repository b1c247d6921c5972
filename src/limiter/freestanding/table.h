#pragma once

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <span>

// Containers that need no libstdc++. They are never destroyed, since a thread can call CUDA while the program
// exits.
namespace gpuslice::share {

// Zeroed. Without memory for its records the limit could not be kept, so that ends the program, as it would
// in operator new.
template <class T>
T* Make(std::size_t count = 1) {
  void* memory = std::calloc(count > 0 ? count : 1, sizeof(T));
  if (memory == nullptr) std::abort();
  return static_cast<T*>(memory);
}

template <class T>
std::uint64_t KeyOf(T* handle) {
  return reinterpret_cast<std::uint64_t>(handle);
}

inline std::uint64_t KeyOf(int device) { return static_cast<std::uint32_t>(device) + std::uint64_t{1}; }

// A hash table with keys other than 0. A pointer to a value lasts until the next Put or Take.
template <class Value>
class Table {
 public:
  struct Entry {
    std::uint64_t key;
    Value value;
  };

  [[nodiscard]] bool empty() const { return size_ == 0; }

  Value* Find(std::uint64_t key) {
    if (size_ == 0) return nullptr;
    Entry& entry = entries_[PlaceOf(key)];
    return entry.key != 0 ? &entry.value : nullptr;
  }

  // The key's value, which is zeroed if it is new.
  Value& Put(std::uint64_t key) {
    if (2 * (size_ + 1) > entries_.size()) Grow();
    Entry& entry = entries_[PlaceOf(key)];
    if (entry.key == 0) {
      entry = {.key = key, .value = {}};
      ++size_;
    }
    return entry.value;
  }

  bool Take(std::uint64_t key, Value& value) {
    if (size_ == 0) return false;
    std::size_t gap = PlaceOf(key);
    if (entries_[gap].key == 0) return false;
    value = entries_[gap].value;
    // Entries that were pushed past the gap move back, so that no search ends early.
    for (std::size_t next = Wrap(gap + 1); entries_[next].key != 0; next = Wrap(next + 1)) {
      if (Wrap(next - HomeOf(entries_[next].key)) < Wrap(next - gap)) continue;
      entries_[gap] = entries_[next];
      gap = next;
    }
    entries_[gap].key = 0;
    --size_;
    return true;
  }

  void Erase(std::uint64_t key) {
    Value unused{};
    Take(key, unused);
  }

  // `visit` gets each key and value, and returns whether to erase it. It may see a kept one twice.
  template <class Visit>
  void EraseIf(Visit visit) {
    for (const Entry& entry : entries_) {
      while (entry.key != 0 && visit(entry.key, entry.value)) Erase(entry.key);
    }
  }

  template <class Visit>
  void ForEach(Visit visit) {
    for (const Entry& entry : entries_) {
      if (entry.key != 0) visit(entry.key, entry.value);
    }
  }

 private:
  [[nodiscard]] std::size_t Wrap(std::size_t place) const { return place & (entries_.size() - 1); }

  [[nodiscard]] std::size_t HomeOf(std::uint64_t key) const {
    // Device addresses end in many zeroes, which one multiplication would spread badly.
    return ((key ^ (key >> 21)) * 0x9E3779B97F4A7C15U) >> (64 - std::countr_zero(entries_.size()));
  }

  [[nodiscard]] std::size_t PlaceOf(std::uint64_t key) const {
    std::size_t place = HomeOf(key);
    while (entries_[place].key != 0 && entries_[place].key != key) place = Wrap(place + 1);
    return place;
  }

  void Grow() {
    const std::span<Entry> old = entries_;
    const std::size_t capacity = old.empty() ? 16 : 2 * old.size();
    entries_ = {Make<Entry>(capacity), capacity};
    for (const Entry& entry : old) {
      if (entry.key != 0) entries_[PlaceOf(entry.key)] = entry;
    }
    std::free(old.data());
  }

  std::span<Entry> entries_;
  std::size_t size_ = 0;
};

}  // namespace gpuslice::share
