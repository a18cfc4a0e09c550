// Storage scopes, thread tags, and the keys of attributes and annotations. TVM spells them as text, and allows any.
#pragma once

#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::ir {

/// The memory that a buffer lies in.
enum class StorageScope : std::uint8_t {
  global,          ///< The device's.
  shared,          ///< A CTA's.
  shared_dynamic,  ///< TVM's "shared.dyn", which lowers as `shared` does.
  local,           ///< A thread's.
  tile,            ///< A tile's, which the compiler places in registers or in shared memory.
  other,           ///< Any other text, such as "wmma.accumulator". It builds and prints, and lowering refuses it.
};

/// An axis of a launch, in the order in which a launch declares them.
enum class ThreadTag : std::uint8_t {
  cta_x,     ///< "blockIdx.x"
  cta_y,     ///< "blockIdx.y"
  cta_z,     ///< "blockIdx.z"
  thread_x,  ///< "threadIdx.x"
  thread_y,  ///< "threadIdx.y"
  thread_z,  ///< "threadIdx.z"
  other,     ///< None, or any other text, such as "vthread", which lowering refuses.
};

/// The key of an `AttrStmt` or of an `Annotation`.
enum class AttrKey : std::uint8_t {
  device_entry,     ///< The attribute's body is one launch.
  thread_extent,    ///< The attribute's body runs once for each of the `value` indices of its thread axis.
  min_ctas_per_sm,  ///< The launch leaves registers for `value` CTAs on each multiprocessor.
  cluster_size,     ///< Each `value` neighbouring CTAs along x are a cluster.
  any_alignment,    ///< On a vectorized loop: it moves single elements if a tensor is not aligned.
  disable_unroll,   ///< On a loop, if true: the CUDA compiler does not unroll it.
  global_symbol,    ///< On a function: TVM's name for it, which a private one cannot have.
  launch_if,        ///< The launch runs only if the host finds `value` true, which vouches for its alignments.
  rare_launch_if,   ///< The same, for a launch that is compiled only when a call first needs it.
  tile_grid,        ///< On a loop: its iterations are independent work, for CTAs.
  tile_axis,        ///< On a loop: it is a side of a tile operation, and `value` is that side's capacity.
  tile_reduce,      ///< The same, for the side that a reduction combines.
  tile_scan,        ///< The same, for the side that a scan runs along.
  tile_dot,         ///< The same, for the side that a matrix product sums over.
  tile_dot_tf32,    ///< The same, where floats may be rounded to tf32.
  tile_warps,       ///< On a function: the hint `warps`.
  tile_stages,      ///< On a function: the hint `stages`.
  tile_cluster,     ///< On a function: the hint `cluster`.
  scheduled,        ///< Internal: around the code of a launch whose barriers are the compiler's to insert.
  block_init,       ///< Internal: around a block's init, which is one of its statements while it is traced.
  stays_scalar,     ///< Internal: why a vectorized loop has no vectors.
  one_thread,       ///< Internal: why a nest has no threads.
  other,            ///< Any other text. It is kept and printed.
};

/// TVM's text for a scope. `other` has none.
constexpr std::string_view name_of(StorageScope scope) {
  switch (scope) {
    case StorageScope::global: return "global";
    case StorageScope::shared: return "shared";
    case StorageScope::shared_dynamic: return "shared.dyn";
    case StorageScope::local: return "local";
    case StorageScope::tile: return "tile";
    case StorageScope::other: break;
  }
  return "";
}

/// TVM's text for a tag, which is also CUDA's. `other` has none.
constexpr std::string_view name_of(ThreadTag tag) {
  switch (tag) {
    case ThreadTag::cta_x: return "blockIdx.x";
    case ThreadTag::cta_y: return "blockIdx.y";
    case ThreadTag::cta_z: return "blockIdx.z";
    case ThreadTag::thread_x: return "threadIdx.x";
    case ThreadTag::thread_y: return "threadIdx.y";
    case ThreadTag::thread_z: return "threadIdx.z";
    case ThreadTag::other: break;
  }
  return "";
}

/// The text of a key. `other` has none.
constexpr std::string_view name_of(AttrKey key) {
  switch (key) {
    case AttrKey::device_entry: return "device_entry";
    case AttrKey::thread_extent: return "thread_extent";
    case AttrKey::min_ctas_per_sm: return "min_ctas_per_sm";
    case AttrKey::cluster_size: return "cluster_size";
    case AttrKey::any_alignment: return "any_alignment";
    case AttrKey::disable_unroll: return "disable_unroll";
    case AttrKey::global_symbol: return "global_symbol";
    case AttrKey::launch_if: return "launch_if";
    case AttrKey::rare_launch_if: return "rare_launch_if";
    case AttrKey::tile_grid: return "tile_grid";
    case AttrKey::tile_axis: return "tile_axis";
    case AttrKey::tile_reduce: return "tile_reduce";
    case AttrKey::tile_scan: return "tile_scan";
    case AttrKey::tile_dot: return "tile_dot";
    case AttrKey::tile_dot_tf32: return "tile_dot_tf32";
    case AttrKey::tile_warps: return "tile_warps";
    case AttrKey::tile_stages: return "tile_stages";
    case AttrKey::tile_cluster: return "tile_cluster";
    case AttrKey::scheduled: return "scheduled";
    case AttrKey::block_init: return "tirpp.init";
    case AttrKey::stays_scalar: return "stays_scalar";
    case AttrKey::one_thread: return "one_thread";
    case AttrKey::other: break;
  }
  return "";
}

/// A scope, a tag or a key as a node holds it: an enumerator, or text that is none of them. It is made from either and
/// compares with either, so `scope == StorageScope::shared` and `scope == "shared"` say the same.
template <class Enum>
class Keyword {
 public:
  /// With no argument, it is the empty text.
  Keyword() = default;
  /// From an enumerator.
  Keyword(Enum known) : text_(name_of(known)), id_(known) {}
  /// From any text. Text that tirpp knows also gets its enumerator.
  Keyword(std::string given) : text_(std::move(given)), id_(find_id(text_)) {}
  /// From any text, which it copies.
  Keyword(std::string_view given) : text_(given), id_(find_id(given)) {}
  /// From a string literal.
  Keyword(const char* given) : Keyword(std::string_view(given)) {}

  /// Its enumerator, or `other`.
  [[nodiscard]] Enum id() const { return id_; }
  /// Its text.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// Converts to its text.
  operator const std::string&() const { return text_; }
  /// Converts to a view of its text.
  operator std::string_view() const { return text_; }
  /// Internal: lets the library put it in a message.
  operator detail::Piece() const { return text_; }

  /// Whether it is that enumerator.
  bool operator==(Enum known) const { return id_ == known; }
  /// Compares the enumerators, and the texts too if both are `other`.
  bool operator==(const Keyword& word) const { return id_ == word.id_ && (id_ != Enum::other || text_ == word.text_); }
  /// Whether it has that text.
  template <std::convertible_to<std::string_view> Text>
  bool operator==(const Text& given) const {
    return text_ == std::string_view(given);
  }
  /// Orders by text.
  template <std::convertible_to<std::string_view> Text>
  std::strong_ordering operator<=>(const Text& given) const {
    return text_.compare(std::string_view(given)) <=> 0;
  }

  /// Whether its text is empty.
  [[nodiscard]] bool empty() const { return text_.empty(); }
  /// The length of its text.
  [[nodiscard]] std::size_t size() const { return text_.size(); }
  /// Its text as a C string.
  [[nodiscard]] const char* c_str() const { return text_.c_str(); }
  /// The last character of its text.
  [[nodiscard]] char back() const { return text_.back(); }
  /// Whether its text starts so. A pass needs this to take apart a key of its own, such as "pragma_unroll".
  [[nodiscard]] bool starts_with(const auto& part) const { return text_.starts_with(part); }
  /// Whether its text ends so.
  [[nodiscard]] bool ends_with(const auto& part) const { return text_.ends_with(part); }
  /// As `std::string::find` on its text.
  [[nodiscard]] std::size_t find(const auto& part, std::size_t from = 0) const { return text_.find(part, from); }
  /// As `std::string::substr` on its text.
  [[nodiscard]] std::string substr(std::size_t from, std::size_t count = std::string::npos) const {
    return text_.substr(from, count);
  }
  /// Joins two texts.
  friend std::string operator+(const Keyword& a, const Keyword& b) { return a.text_ + b.text_; }
  /// Appends a character to the text.
  friend std::string operator+(const Keyword& a, char b) { return a.text_ + b; }
  /// Prepends a character to the text.
  friend std::string operator+(char a, const Keyword& b) { return a + b.text_; }
  /// Prints its text.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Keyword& word) {
    return out << word.text_;
  }

 private:
  static Enum find_id(std::string_view given) {
    int at = 0;
    while (static_cast<Enum>(at) != Enum::other && name_of(static_cast<Enum>(at)) != given) ++at;
    return static_cast<Enum>(at);
  }

  std::string text_;
  Enum id_ = Enum::other;
};

}  // namespace tirpp::ir
