#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpuslice::simgpu {

// For the programs that run on the stand-in, which link no library of ours. It reads words such as kind=pool
// over the defaults in `options`, and returns false if one names none of those.
inline bool ReadWords(const std::vector<std::string>& words, std::map<std::string, std::string>& options) {
  for (const std::string& word : words) {
    const auto option = options.find(word.substr(0, word.find('=')));
    if (option == options.end() || !word.contains('=')) return false;
    option->second = word.substr(word.find('=') + 1);
  }
  return true;
}

}  // namespace gpuslice::simgpu
