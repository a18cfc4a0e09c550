// Turns the names that authors chose into distinct identifiers of a generated program.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/names.hpp"

namespace tirpp::detail {

class NameTable {
 public:
  /// `reserved` says which identifiers the target language keeps for itself.
  explicit NameTable(bool (*reserved)(std::string_view)) : reserved_(reserved) {}

  /// An identifier like `hint` that this table has not given before.
  std::string fresh(std::string_view hint) {
    std::string base = sanitize(hint);
    if (reserved_(base)) base = "v_" + base;
    int& repeats = repeats_[base];
    if (repeats++ == 0) return base;
    std::string name = concat(base, '_', repeats - 1);
    while (!repeats_.try_emplace(name, 1).second) name = concat(base, '_', repeats++);
    return name;
  }

 private:
  bool (*reserved_)(std::string_view);
  HashMap<std::string, int> repeats_;
};

}  // namespace tirpp::detail
