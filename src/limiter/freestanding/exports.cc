#include "limiter/freestanding/exports.h"

#include <link.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers.
namespace gpuslice::share {
namespace {

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), path_(info.dlpi_name != nullptr ? info.dlpi_name : "") {
    for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      if (segment.p_type == PT_DYNAMIC)
        dynamic_ = reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr);
    }
  }

  [[nodiscard]] const char* path() const { return path_; }
  [[nodiscard]] bool IsOurs() const { return dynamic_ == _DYNAMIC; }

  [[nodiscard]] bool IsNamed(const char* library) const {
    const Elf64_Dyn* soname = Entry(DT_SONAME);
    const char* slash = std::strrchr(path_, '/');
    const char* file = slash != nullptr ? slash + 1 : path_;
    return std::string_view(soname != nullptr ? Table<char>(DT_STRTAB) + soname->d_un.d_val : file)
        .starts_with(library);
  }

  [[nodiscard]] void* Find(const char* name) const {
    if (const auto* hashes = Table<std::uint32_t>(DT_GNU_HASH)) return FindByGnuHash(hashes, name);
    const auto* hashes = Table<std::uint32_t>(DT_HASH);
    for (std::uint32_t index = 0; hashes != nullptr && index < hashes[1]; ++index) {
      if (void* found = IfNamed(index, name)) return found;
    }
    return nullptr;
  }

 private:
  [[nodiscard]] const Elf64_Dyn* Entry(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry;
    }
    return nullptr;
  }

  // glibc adds the base to these addresses, but not in the vDSO; musl never does.
  template <class T>
  [[nodiscard]] const T* Table(Elf64_Sxword tag) const {
    const Elf64_Dyn* entry = Entry(tag);
    if (entry == nullptr) return nullptr;
    return reinterpret_cast<const T*>(entry->d_un.d_ptr + (entry->d_un.d_ptr < base_ ? base_ : 0));
  }

  void* IfNamed(std::uint32_t index, const char* name) const {
    const Elf64_Sym& symbol = Table<Elf64_Sym>(DT_SYMTAB)[index];
    const bool is_it = symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                       std::strcmp(Table<char>(DT_STRTAB) + symbol.st_name, name) == 0;
    return is_it ? reinterpret_cast<void*>(base_ + symbol.st_value) : nullptr;
  }

  void* FindByGnuHash(const std::uint32_t* table, const char* name) const {
    std::uint32_t hash = 5381;
    for (const char c : std::string_view(name)) hash = (hash * 33) + static_cast<unsigned char>(c);
    const std::uint32_t bucket_count = table[0];
    const std::uint32_t first_hashed = table[1];
    const std::uint32_t* buckets = table + 4 + (std::size_t{2} * table[2]);
    const std::uint32_t* chain = buckets + bucket_count;
    std::uint32_t index = bucket_count > 0 ? buckets[hash % bucket_count] : 0;
    for (; index != 0 && index >= first_hashed; ++index) {
      if (void* found = IfNamed(index, name)) return found;
      if ((chain[index - first_hashed] & 1U) != 0) break;
    }
    return nullptr;
  }

  Elf64_Addr base_;
  const char* path_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

// Calls `visit` for each loaded object in order, until it returns true.
template <class Visit>
void Search(Visit visit) {
  const auto step = [](dl_phdr_info* info, std::size_t, void* data) {
    return (*static_cast<Visit*>(data))(LoadedObject(*info)) ? 1 : 0;
  };
  dl_iterate_phdr(step, &visit);
}

}  // namespace

void* FindExport(const char* library, const char* symbol) {
  void* found = nullptr;
  Search([&](const LoadedObject& object) {
    if (object.IsNamed(library)) found = object.Find(symbol);
    return found != nullptr;
  });
  return found;
}

void* FindOwnExport(const char* symbol) {
  void* found = nullptr;
  Search([&](const LoadedObject& object) {
    if (object.IsOurs()) found = object.Find(symbol);
    return object.IsOurs();
  });
  return found;
}

void* FindNextExport(const char* symbol) {
  void* found = nullptr;
  bool is_past_ours = false;
  Search([&](const LoadedObject& object) {
    if (is_past_ours) found = object.Find(symbol);
    is_past_ours = is_past_ours || object.IsOurs();
    return found != nullptr;
  });
  return found;
}

const char* OwnPath() {
  const char* path = "";
  Search([&](const LoadedObject& object) {
    if (object.IsOurs()) path = object.path();
    return object.IsOurs();
  });
  return path;
}

}  // namespace gpuslice::share
// NOLINTEND(performance-no-int-to-ptr)
