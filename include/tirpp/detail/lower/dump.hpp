// TIRPP_DUMP: each stage of a compilation as a file.
#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/ir/equal.hpp"

namespace tirpp::detail {

/// The files of one function. A hash in their names keeps apart the variants that share a name.
class Dump {
 public:
  Dump() = default;
  Dump(const ir::PrimFunc& function, Target target) {
    const std::string_view folder = setting("TIRPP_DUMP");
    if (folder.empty()) return;
    stem_ = concat(folder, '/', sanitize(function.name()), '.', structural_hash(function) % 100000000, '.',
                   target.name(), '.');
  }

  [[nodiscard]] bool wanted() const { return !stem_.empty(); }

  /// Throws `CompileError` if the file cannot be written.
  void write(std::string_view suffix, std::string_view text) const {
    if (!wanted()) return;
    const std::string path = concat(stem_, suffix);
    std::error_code ignored;  // Opening the file reports it.
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
    std::FILE* file = std::fopen(path.c_str(), "w");
    const bool written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (file != nullptr && std::fclose(file) == 0 && written) return;
    throw CompileError({}, concat("TIRPP_DUMP: cannot write ", path, ": ", std::generic_category().message(errno)));
  }

 private:
  std::string stem_;
};

}  // namespace tirpp::detail
