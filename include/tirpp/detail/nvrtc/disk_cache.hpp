// The cache on disk: one file for each key, which any number of processes share without a lock.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail::cuda {

/// Byte strings as one: each is its length, a newline and its bytes.
inline std::string pack(const Vector<std::string_view>& parts) {
  std::string packed;
  for (const std::string_view part : parts) (packed += concat(part.size(), '\n')) += part;
  return packed;
}

/// Empty unless `pack` could have made `packed`.
inline Vector<std::string_view> unpack(std::string_view packed) {
  Vector<std::string_view> parts;
  while (!packed.empty()) {
    std::size_t size = 0;
    const auto [stop, error] = std::from_chars(packed.data(), packed.data() + packed.size(), size);
    packed.remove_prefix(stop - packed.data());
    if (error != std::errc{} || !packed.starts_with('\n') || size >= packed.size()) return {};
    parts.push_back(packed.substr(1, size));
    packed.remove_prefix(1 + size);
  }
  return parts;
}

/// An entry is a checksum of all that follows it, the whole key, and the value. One that cannot be read, or is not
/// exactly that, is a miss, and one that cannot be written is left out: only a wrong setting is an error.
class DiskCache {
  using Path = std::filesystem::path;

 public:
  /// As the environment has it now. Throws `CompileError` if TIRPP_CACHE_SIZE is not a size.
  DiskCache() : limit_(read_limit()), folder_(limit_ > 0 ? read_folder() : "") {}

  /// What each of the caches in memory may hold.
  [[nodiscard]] std::int64_t memory_limit() const { return std::min<std::int64_t>(limit_, 32 << 20); }

  [[nodiscard]] std::optional<std::string> read(std::string_view key) const {
    if (folder_.empty()) return {};
    const Path path = path_of(key);
    std::error_code error;
    // This fails for what is not a plain file, such as a pipe, whose reader would wait.
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (error || std::cmp_greater(size, limit_) || size < digits) return {};
    std::string entry(size, '\0');
    std::FILE* file = std::fopen(path.c_str(), "re");
    if (file == nullptr) return {};
    const bool whole = std::fread(entry.data(), 1, size, file) == size;
    std::fclose(file);
    const std::string_view body = std::string_view(entry).substr(digits);
    if (!whole || !entry.starts_with(digest(body))) return {};
    const Vector<std::string_view> parts = unpack(body);
    if (parts.size() != 2 || parts[0] != key) return {};
    std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), error);
    entry.erase(0, size - parts[1].size());
    return entry;
  }

  void write(std::string_view key, std::string_view value) const {
    const std::string body = pack({key, value});
    const std::string entry = digest(body) + body;
    if (folder_.empty() || std::cmp_greater(entry.size(), limit_)) return;
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    make_room(static_cast<std::int64_t>(entry.size()));
    // Nobody reads a draft, and renaming it is atomic. The checksum covers what a power cut leaves.
    const Path path = path_of(key);
    const Path draft = concat(path.native(), '.', std::chrono::system_clock::now().time_since_epoch().count());
    std::FILE* file = std::fopen(draft.c_str(), "wxe");
    if (file == nullptr) return;
    const bool whole = std::fwrite(entry.data(), 1, entry.size(), file) == entry.size();
    if (std::fclose(file) != 0 || !whole || std::rename(draft.c_str(), path.c_str()) != 0) std::remove(draft.c_str());
  }

 private:
  static constexpr std::size_t digits = 16;
  static constexpr std::string_view extension = ".tirpp";

  static std::int64_t read_limit() {
    const std::string_view text = trim(setting("TIRPP_CACHE_SIZE"));
    if (text.empty()) return 256 << 20;
    std::int64_t count = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    const std::string_view unit = text.substr(stop - text.data());
    const int shift = unit.empty() ? 0 : unit == "K" ? 10 : unit == "M" ? 20 : unit == "G" ? 30 : -1;
    if (error == std::errc{} && shift >= 0 && count >= 0 && count <= INT64_MAX >> shift) return count << shift;
    throw CompileError({}, concat("TIRPP_CACHE_SIZE is \"", text,
                                  "\", but it must be a size such as 4096, 64K, 500M or 2G, or 0 for no cache"));
  }

  static std::string read_folder() {
    if (const std::string_view chosen = setting("TIRPP_CACHE_DIR"); !chosen.empty()) return std::string(chosen);
    // The XDG rules ignore a relative path.
    if (const std::string_view base = setting("XDG_CACHE_HOME"); base.starts_with('/')) return concat(base, "/tirpp");
    const std::string_view home = setting("HOME");
    return home.starts_with('/') ? concat(home, "/.cache/tirpp") : "";
  }

  static std::string digest(std::string_view bytes) {
    std::array<char, digits + 1> text{};
    std::snprintf(text.data(), text.size(), "%016zx", std::hash<std::string_view>{}(bytes));
    return text.data();
  }

  [[nodiscard]] Path path_of(std::string_view key) const { return concat(folder_, '/', digest(key), extension); }

  /// Whether `name` is that of an entry or a draft. No other file is counted or removed.
  static bool is_ours(std::string_view name) {
    if (name.find_first_not_of("0123456789abcdef") != digits || !name.substr(digits).starts_with(extension))
      return false;
    const std::string_view rest = name.substr(digits + extension.size());
    return rest.empty() || (rest[0] == '.' && rest.find_first_not_of("0123456789", 1) == std::string_view::npos);
  }

  /// Listing a full folder takes about as long as a compilation. So each listing sets aside a sixteenth of the limit,
  /// which this process fills before it looks again.
  void make_room(std::int64_t bytes) const {
    struct Quota {
      std::mutex mutex;
      std::pair<std::string, std::int64_t> cache;
      std::int64_t bytes = 0;
    };
    static Quota& left = *new Quota;
    const std::scoped_lock lock(left.mutex);
    if (const std::pair cache(folder_, limit_); left.cache != cache || left.bytes < bytes) {
      left.cache = cache;
      left.bytes = std::max(bytes, limit_ / 16);
      shrink_to(limit_ - left.bytes);
    }
    left.bytes -= bytes;
  }

  /// Removes what was used longest ago. That takes the drafts of killed writers too, in their turn.
  void shrink_to(std::int64_t bytes) const {
    struct File {
      std::filesystem::file_time_type used;
      std::int64_t bytes;
      Path path;
    };
    Vector<File> files;
    std::int64_t total = 0;
    std::error_code error;
    for (std::filesystem::directory_iterator next(folder_, error), end; !error && next != end; next.increment(error)) {
      if (!is_ours(next->path().filename().native())) continue;
      std::error_code gone;
      const auto size = static_cast<std::int64_t>(next->file_size(gone));
      if (!gone) total += files.emplace_back(File{next->last_write_time(gone), size, next->path()}).bytes;
    }
    ranges::sort(files, {}, &File::used);
    for (auto* file = files.begin(); file != files.end() && total > bytes; total -= file++->bytes)
      std::filesystem::remove(file->path, error);
  }

  std::int64_t limit_;
  std::string folder_;  ///< Empty if there is no cache on disk.
};

}  // namespace tirpp::detail::cuda
