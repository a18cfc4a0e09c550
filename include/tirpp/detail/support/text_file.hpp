// The user's own files: read whole, and replaced whole or not at all.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "tirpp/support/error.hpp"

namespace tirpp::detail {

/// Its functions throw `Error`, with the file's name and the system's reason.
class TextFile {
 public:
  TextFile(std::filesystem::path path, Span span) : path_(std::move(path)), span_(span) {}

  [[nodiscard]] std::string name() const { return concat('"', path_.native(), '"'); }

  /// A file that does not exist is empty.
  [[nodiscard]] std::string read() const {
    std::string text;
    const Open file(std::fopen(path_.c_str(), "rbe"));
    if (!file && errno == ENOENT) return text;
    require(file != nullptr, "read");
    std::array<char, 4096> block{};
    while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get()))
      text.append(block.data(), count);
    require(std::ferror(file.get()) == 0, "read");
    return text;
  }

  /// Replaces the text with `change()`. Other threads and processes that do the same wait meanwhile.
  template <class Change>
  void replace(Change change) const {
    namespace fs = std::filesystem;
    try {
      // A link stays a link.
      const fs::path real = past_links(fs::absolute(path_));
      if (fs::exists(real) && !fs::is_regular_file(real))
        throw Error(span_, concat("cannot write ", name(), ": it is not a regular file"));
      fs::create_directories(real.parent_path());
      const Open folder(std::fopen(real.parent_path().c_str(), "re"));
      require(folder != nullptr, "write");
      // Some network file systems cannot lock a folder. There the last writer wins, and the file is still whole.
      flock(fileno(folder.get()), LOCK_EX);
      const std::string text = change();
      const fs::path draft = concat(real.native(), '.', gettid(), ".new");
      const std::shared_ptr<void> tidy(nullptr, [&](void*) { std::remove(draft.c_str()); });
      const Open file(std::fopen(draft.c_str(), "wbe"));
      require(file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
                  std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0,
              "write");
      if (fs::exists(real)) {
        require(access(real.c_str(), W_OK) == 0, "write");
        fs::permissions(draft, fs::status(real).permissions());
      }
      fs::rename(draft, real);
    } catch (const fs::filesystem_error& error) {
      throw Error(span_, concat("cannot write ", name(), ": ", error.code().message()));
    }
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  using Open = std::unique_ptr<std::FILE, Close>;

  /// Where `path` leads, also through links whose targets do not exist yet.
  static std::filesystem::path past_links(const std::filesystem::path& path) {
    namespace fs = std::filesystem;
    // This resolves all links but those that dangle.
    fs::path real = fs::weakly_canonical(path);
    for (int links = 0; links < 40; ++links) {
      fs::path link = real;
      while (link.has_relative_path() && !fs::is_symlink(link)) link = link.parent_path();
      if (!link.has_relative_path()) return real;
      const fs::path target = link.parent_path() / fs::read_symlink(link);
      real = fs::weakly_canonical(link == real ? target : target / real.lexically_relative(link));
    }
    throw fs::filesystem_error("", std::make_error_code(std::errc::too_many_symbolic_link_levels));
  }

  void require(bool succeeded, const char* verb) const {
    if (succeeded) return;
    const std::string reason = std::generic_category().message(errno);
    throw Error(span_, concat("cannot ", verb, ' ', name(), ": ", reason));
  }

  std::filesystem::path path_;
  Span span_;
};

}  // namespace tirpp::detail
