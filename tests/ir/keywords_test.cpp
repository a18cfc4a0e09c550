// Scopes, thread tags and keys: enumerators to the library, and text to whoever spells them as TVM does.
#include "tirpp/ir/keywords.hpp"

#include <map>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/nodes.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/script/script.hpp"

namespace {

using namespace test;
using namespace test::nodes;
using ir::AttrKey;
using ir::Keyword;
using ir::StorageScope;
using ir::ThreadTag;

/// `texts` are those of the enumerators before `other`, in order.
template <class Enum>
void check_spellings(const std::vector<std::string>& texts) {
  REQUIRE(texts.size() == static_cast<std::size_t>(Enum::other));
  for (std::size_t i = 0; i < texts.size(); ++i) {
    CHECK(Keyword<Enum>(static_cast<Enum>(i)).text() == texts[i]);
    CHECK(Keyword<Enum>(texts[i]).id() == static_cast<Enum>(i));
    CHECK(Keyword<Enum>(texts[i] + ' ').id() == Enum::other);
  }
  CHECK(Keyword<Enum>("") == Keyword<Enum>());
}

template <class Word, class Enum>
concept Compares = requires(Word word, Enum known) { word == known; };
static_assert(Compares<Keyword<StorageScope>, StorageScope> && !Compares<Keyword<StorageScope>, ThreadTag>);
static_assert(!std::convertible_to<Keyword<AttrKey>, Keyword<StorageScope>>);

TEST_CASE("each scope, thread tag and key has one text") {
  check_spellings<StorageScope>({"global", "shared", "shared.dyn", "local", "tile"});
  check_spellings<ThreadTag>({"blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z"});
  check_spellings<AttrKey>({"device_entry",   "thread_extent", "min_ctas_per_sm", "cluster_size",   "any_alignment",
                            "disable_unroll", "global_symbol", "launch_if",       "rare_launch_if", "tile_grid",
                            "tile_axis",      "tile_reduce",   "tile_scan",       "tile_dot",       "tile_dot_tf32",
                            "tile_warps",     "tile_stages",   "tile_cluster",    "scheduled",      "tirpp.init",
                            "stays_scalar",   "one_thread"});
}

TEST_CASE("a node is the same whether it was given the enumerator or the text") {
  const auto allocation = [](const Keyword<StorageScope>& scope) {
    return make<ir::Allocate>(ir::make_buffer("a", f32, {num(4)}, scope));
  };
  CHECK(tp::structural_equal(allocation("shared"), allocation(StorageScope::shared)));
  CHECK(tp::structural_hash(allocation("shared")) == tp::structural_hash(allocation(StorageScope::shared)));
  CHECK(!tp::structural_equal(allocation("shared"), allocation("shared.dyn")));
  CHECK(!tp::structural_equal(allocation("wmma.matrix_a"), allocation("wmma.matrix_b")));
  check_has(tp::to_script(allocation("wmma.accumulator")), {R"(scope="wmma.accumulator")"});
}

TEST_CASE("keys that tirpp does not know stay apart, and are printed") {
  const ir::Stmt mine = attr("mine", num(1), seq({}));
  const ir::Stmt yours = attr("yours", num(1), seq({}));
  check_has(tp::structural_diff(mine, yours).value_or(""), {"at key", R"("mine")", R"("yours")"});
  CHECK(tp::structural_hash(mine) != tp::structural_hash(yours));
  check_has(tp::to_script(mine), {R"(T.attr({"mine": 1}))"});
}

TEST_CASE("the start of a scope tells its memory") {
  using tp::detail::memory_of;
  CHECK(memory_of("shared.dyn") == StorageScope::shared);
  CHECK(memory_of("shared.barrier") == StorageScope::shared);
  CHECK(memory_of("global.texture") == StorageScope::global);
  CHECK(memory_of("local") == StorageScope::local);
  CHECK(memory_of("wmma.accumulator") == StorageScope::other);
}

TEST_CASE("a pass may treat a scope, a tag or a key as text") {
  ir::For bound = *loop(var("i"), num(4), seq({})).as<ir::For>();
  CHECK(bound.thread_tag.empty());
  bound.thread_tag = "threadIdx.y";
  const auto& tag = bound.thread_tag;
  CHECK(tag == ThreadTag::thread_y);
  CHECK(tag == "threadIdx.y");
  CHECK("threadIdx.x" != tag);
  CHECK(std::string("threadIdx.y") == tag);
  CHECK(tag == std::string_view("threadIdx.y"));
  CHECK((tag.starts_with("thread") && tag.ends_with('y') && tag.back() == 'y' && tag.size() == 11));
  CHECK(tag.substr(tag.find('.')) == ".y");
  CHECK(std::string_view(tag.c_str()) == "threadIdx.y");  // NOLINT(readability-redundant-string-cstr)

  const ir::Annotation note{"pragma_unroll", num(1)};
  std::string text = note.key;
  text += tag;
  CHECK(text == "pragma_unrollthreadIdx.y");
  text = tag;
  CHECK(text + '/' + note.key == tag + '/' + note.key.text());
  CHECK("on " + tag == "on threadIdx.y");
  std::ostringstream out;
  out << note.key << ' ' << ir::make_buffer("a", f32, {})->scope();
  CHECK(out.str() == "pragma_unroll global");

  std::vector<std::string> list{note.key};
  list.push_back(tag);
  std::set<std::string> set;
  set.insert(tag);
  std::unordered_map<std::string, int> counts;
  ++counts[note.key];
  CHECK((list.back() == *set.begin() && counts.at("pragma_unroll") == 1));
  const std::map<Keyword<AttrKey>, int> ordered{{note.key, 1}, {AttrKey::cluster_size, 2}};
  CHECK(ordered.begin()->second == 2);
}

}  // namespace
