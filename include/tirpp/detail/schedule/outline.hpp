// A function as two flat lists: its statements, and what they do to memory.
//
// Every check of a schedule starts from these. None trusts the regions that a block declares.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/loops.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// A statement, known by its position in program order, with its descendants right after it. A block and its realize
/// are one site.
struct Site {
  const ir::StmtNode* stmt = nullptr;
  int parent = -1;
  int before = -1;      ///< The latest binding or assertion that comes before it in its own sequence.
  int arithmetic = -1;  ///< The latest of those that binds an integer and loads nothing.
  int first_access = 0;
  int end = 0;  ///< Just past its descendants.

  [[nodiscard]] const ir::For* loop() const { return stmt->as<ir::For>(); }
  [[nodiscard]] const ir::BlockRealize* realize() const { return stmt->as<ir::BlockRealize>(); }
  [[nodiscard]] const ir::Block* block() const {
    return realize() != nullptr ? realize()->block.get() : stmt->as<ir::Block>();
  }
  /// Its place among `thread_tags`, if it is a bound loop. Otherwise their number.
  [[nodiscard]] std::size_t tag() const {
    return loop() != nullptr ? thread_position(loop()->thread_tag) : thread_tags.size();
  }
  [[nodiscard]] bool is_bound() const { return loop() != nullptr && !loop()->thread_tag.empty(); }
  [[nodiscard]] bool is_grid() const { return is_bound() && tag() < grid_axis_count; }
  [[nodiscard]] bool is_threads() const { return is_bound() && tag() >= grid_axis_count; }
};

/// The bytes behind a data pointer. Parameters that may alias are one memory, and null is the world outside.
using Memory = const ir::Node*;

/// A read or a write by the expressions of one site. One of a matched buffer is given as its source's.
struct MemoryAccess {
  int site = 0;
  const ir::Node* node = nullptr;  ///< The load, the store or the call.
  Memory memory = nullptr;
  ir::Buffer buffer{};  ///< Null if it may touch any of the memory.
  std::vector<ir::Expr> indices{};
  Vector<std::pair<ir::Expr, bool>> guards{};  ///< Conditions inside the statement, and the values they need.
  bool writes = false;

  [[nodiscard]] bool is_effect() const { return node->is<ir::Call>(); }
};

using Accesses = Vector<const MemoryAccess*>;

/// Where memory comes from.
struct Declaration {
  ir::Buffer buffer;
  int site = -1;           ///< A parameter has none.
  bool scheduled = false;  ///< A block allocates it, so that schedules and passes may move it.
};

class Outline {
 public:
  explicit Outline(const ir::PrimFunc& whole) : function(whole) {
    for (const ir::Param& param : function.params()) {
      if (param.buffer) declarations.push_back({param.buffer});
    }
    ir::visit(function.body(), [this](const ir::Node& node, ir::Visitor& walk) {
      node.is<ir::StmtNode>() ? statement(*node.as<ir::StmtNode>(), walk) : expression(node, walk);
    });
    for (Declaration& declared : ranges::reversed(declarations)) declared_[declared.buffer->data.get()] = &declared;
    for (MemoryAccess& access : accesses) {
      if (!aliased_.empty() && aliased_.contains(access.memory)) access.memory = function.node().get();
    }
  }
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  ~Outline() = default;

  const ir::PrimFunc function;
  Vector<Site> sites;
  Vector<MemoryAccess> accesses;  ///< In the order in which one pass through the function makes them.
  Vector<Declaration> declarations;
  bool by_hand = false;  ///< It declares threads or launches, synchronizes, or returns.

  const Site& operator[](int site) const { return sites[site]; }
  [[nodiscard]] int size() const { return static_cast<int>(sites.size()); }
  [[nodiscard]] ir::Stmt stmt(int site) const { return ir::Stmt(sites[site].stmt); }
  [[nodiscard]] bool holds(int outer, int inner) const { return outer <= inner && inner < sites[outer].end; }

  [[nodiscard]] std::vector<int> children(int site) const {
    std::vector<int> found;
    for (int child = site + 1; child < sites[site].end; child = sites[child].end) found.push_back(child);
    return found;
  }
  /// The body of a loop or a block.
  [[nodiscard]] int body(int site) const {
    return sites[site + 1].end < sites[site].end ? sites[site + 1].end : site + 1;
  }
  /// The statements of that body.
  [[nodiscard]] std::vector<int> statements(int site) const {
    return sites[body(site)].stmt->is<ir::SeqStmt>() ? children(body(site)) : std::vector{body(site)};
  }

  /// The sites around `site`, outermost first, from position `from` on.
  [[nodiscard]] std::vector<int> ancestors(int site, int from = 0) const {
    std::vector<int> found;
    while ((site = sites[site].parent) >= from) found.push_back(site);
    ranges::reverse(found);
    return found;
  }
  [[nodiscard]] std::vector<int> loops_around(int site, int from = 0) const {
    std::vector<int> found = ancestors(site, from);
    ranges::erase_if(found, [&](int each) { return sites[each].loop() == nullptr; });
    return found;
  }
  /// The bindings and assertions that come before `site` in its own sequence, in order, or those of one `chain`.
  [[nodiscard]] std::vector<int> premises(int site, int Site::* chain = &Site::before) const {
    std::vector<int> found;
    while ((site = sites[site].*chain) >= 0) found.push_back(site);
    ranges::reverse(found);
    return found;
  }

  /// The block around `site`, or -1.
  [[nodiscard]] int scope_of(int site) const {
    do site = sites[site].parent;
    while (site >= 0 && sites[site].block() == nullptr);
    return site;
  }
  /// The innermost site that holds both.
  [[nodiscard]] int common(int a, int b) const {
    while (!holds(a, b)) a = sites[a].parent;
    return a;
  }
  /// The outermost site from position `from` on that holds `site`.
  [[nodiscard]] int top_of(int site, int from) const {
    while (sites[site].parent >= from) site = sites[site].parent;
    return site;
  }

  /// The accesses of the sites from `first` to below `end`.
  [[nodiscard]] Items<MemoryAccess> between(int first, int end) const {
    const auto at = [&](int site) {
      return site < size() ? accesses.begin() + sites[site].first_access : accesses.end();
    };
    return {at(first), static_cast<std::size_t>(at(end) - at(first))};
  }
  [[nodiscard]] Items<MemoryAccess> inside(int site) const { return between(site, sites[site].end); }
  [[nodiscard]] Accesses uses_of(Memory memory) const { return uses_of(memory, accesses); }
  static Accesses uses_of(Memory memory, Items<MemoryAccess> among) {
    Accesses found;
    for (const MemoryAccess& access : among) {
      if (access.memory == memory) found.push_back(&access);
    }
    return found;
  }

  /// It has no buffer if the memory has no one declaration.
  [[nodiscard]] Declaration declaration_of(Memory memory) const {
    const auto* found = declared_.find(memory);
    return found != nullptr ? *found->second : Declaration{};
  }
  /// Whether `memory` is reached in any other way than by single elements of the one buffer that declares it.
  [[nodiscard]] bool is_opaque(Memory memory) const { return opaque_.contains(memory); }

  /// Whether lowering chooses where the buffer lives.
  [[nodiscard]] bool is_placed(const Declaration& declared) const {
    return declared.scheduled && !is_opaque(declared.buffer->data.get());
  }

  /// "the block 'B'", "the loop 'i'" or "a statement", with the author's line.
  [[nodiscard]] std::string describe(int site) const {
    const Site& at = sites[site];
    const std::string what = at.block() != nullptr  ? concat("the block ", quoted(at.block()->name))
                             : at.loop() != nullptr ? concat("the loop ", quoted(at.loop()->var->name))
                                                    : "a statement";
    return at.stmt->span.known() ? concat(what, " (", at.stmt->span, ')') : what;
  }
  /// Who makes the access.
  [[nodiscard]] std::string describe(const MemoryAccess& access) const {
    const int scope = scope_of(access.site);
    return describe(scope > 0 ? scope : access.site);
  }
  /// Who makes two accesses of different iterations.
  [[nodiscard]] std::string describe(const MemoryAccess& a, const MemoryAccess& b) const {
    const std::string first = describe(a);
    const std::string second = describe(b);
    return first == second ? "two runs of " + first : concat(first, " and ", second);
  }
  static std::string name_of(const MemoryAccess& access) {
    return access.buffer ? quoted(access.buffer->name) : access.memory != nullptr ? "a buffer" : "the world outside";
  }
  static std::string quoted(std::string name) {
    for (char& c : name) c = c >= 0 && c < ' ' ? ' ' : c;
    return concat('\'', name, '\'');
  }

 private:
  void statement(const ir::StmtNode& stmt, ir::Visitor& walk) {
    const int site = size();
    const bool follows = current_ >= 0 && sites[current_].stmt->is<ir::SeqStmt>() && site > current_ + 1;
    sites.push_back(
        {&stmt, current_, follows ? before_ : -1, follows ? arithmetic_ : -1, static_cast<int>(accesses.size())});
    current_ = site;
    if (const ir::Block* block = sites[site].block()) {
      contents(stmt.as<ir::BlockRealize>(), *block, walk);
    } else {
      walk.children(stmt);
      note(stmt);
    }
    sites[site].end = size();
    current_ = sites[site].parent;
    before_ = stmt.is<ir::LetStmt>() || stmt.is<ir::AssertStmt>() ? site : sites[site].before;
    const auto* let = stmt.as<ir::LetStmt>();
    const bool computes =
        let != nullptr && is_index(let->var->dtype) && std::ssize(accesses) == sites[site].first_access;
    arithmetic_ = computes ? site : sites[site].arithmetic;
  }

  void contents(const ir::BlockRealize* realize, const ir::Block& block, ir::Visitor& walk) {
    if (realize != nullptr) {
      walk(realize->predicate);
      for (const ir::Expr& value : realize->values) walk(value);
    }
    for (const ir::IterVar& axis : block.axes) walk(axis.domain.min);
    for (const ir::Buffer& buffer : block.alloc_buffers) declarations.push_back({buffer, current_, true});
    for (const ir::MatchBuffer& match : block.match_buffers) {
      for (const ir::Range& side : match.source.region) walk(side.min);
      declarations.push_back({match.buffer, current_});
      matches_[match.buffer->data.get()] = &match;
      opaque_.insert(match.source.buffer->data.get());
    }
    walk(block.init);
    walk(block.body);
  }

  void note(const ir::StmtNode& stmt) {
    if (const auto* store = stmt.as<ir::BufferStore>()) {
      add(stmt, store->buffer, store->indices, true);
      if (store->predicate) opaque_.insert(store->buffer->data.get());
    } else if (const auto* attribute = stmt.as<ir::AttrStmt>()) {
      by_hand = by_hand || attribute->key == ir::AttrKey::thread_extent || attribute->key == ir::AttrKey::device_entry;
    } else if (const auto* view = stmt.as<ir::DeclBuffer>()) {
      opaque_.insert(view->buffer->data.get());
    } else if (const auto* allocate = stmt.as<ir::Allocate>()) {
      declarations.push_back({allocate->buffer, current_});
    } else if (const auto* table = stmt.as<ir::AllocateConst>()) {
      declarations.push_back({table->buffer, current_});
    } else if (const auto* realize = stmt.as<ir::BufferRealize>()) {
      declarations.push_back({realize->buffer, current_});
    }
    by_hand = by_hand || stmt.is<ir::Return>();
  }

  void expression(const ir::Node& node, ir::Visitor& walk) {
    if (node.kind < ir::Kind::Cast) return;
    if (const auto* call = node.as<ir::Call>()) return called(*call, walk);
    if (node.is<ir::And>() || node.is<ir::Or>()) {
      const auto& pair = *node.as<ir::Binary>();
      walk(pair.a);
      return guarded(pair.a, node.is<ir::And>(), pair.b, walk);
    }
    walk.children(node);
    if (const auto* load = node.as<ir::BufferLoad>()) add(node, load->buffer, load->indices, false);
  }

  void guarded(const ir::Expr& condition, bool truth, const ir::Expr& operand, ir::Visitor& walk) {
    if (condition->dtype.is_vector()) return walk(operand);
    guards_.emplace_back(condition, truth);
    walk(operand);
    guards_.pop_back();
  }

  void called(const ir::Call& call, ir::Visitor& walk) {
    const IntrinsicRow& row = row_of(call.op);
    if (call.op == ir::Intrinsic::if_then_else) {
      walk(call.args[0]);
      guarded(call.args[0], true, call.args[1], walk);
      return guarded(call.args[0], false, call.args[2], walk);
    }
    by_hand = by_hand || row.effect == Effect::synchronizes || is_stateful_instruction(call.op);
    for (const ir::Expr& argument : call.args) {
      const ir::BufferLoad* element = addressed(argument);
      if (call.op == ir::Intrinsic::may_alias) aliased_.insert(argument.get());
      element != nullptr ? walk.children(*element) : walk(argument);
      if (element != nullptr && is_atomic(call.op)) {
        add(call, element->buffer, element->indices, true);
      } else if (element != nullptr) {
        add(call, element->buffer, {}, row.effect == Effect::writes && !element->buffer->read_only);
        accesses.back().buffer = nullptr;
        opaque_.insert(accesses.back().memory);
      }
    }
    if (is_ordered(call.op) && !is_atomic(call.op))
      accesses.push_back({.site = current_, .node = &call, .writes = true});
  }

  /// Whether each stride, if it has any, is a constant that steps past all of the later dimensions.
  static bool has_spaced_strides(const ir::BufferNode& buffer) {
    Wide reach = 1;
    for (std::size_t d = buffer.strides.size(); d-- > 0;) {
      const auto* stride = buffer.strides[d].as<ir::IntImm>();
      const auto* extent = buffer.shape[d].as<ir::IntImm>();
      if (stride == nullptr || stride->value < reach || (extent == nullptr && d > 0)) return false;
      reach = d > 0 ? Wide{stride->value} * std::max<std::int64_t>(extent->value, 1) : 0;
    }
    return true;
  }

  void add(const ir::Node& node, ir::Buffer buffer, std::vector<ir::Expr> indices, bool writes) {
    bool located = true;
    const auto is_one_to_one = [](const ir::Buffer& view) { return view->buffer_type == ir::BufferType::standard; };
    while (matches_.contains(buffer->data.get())) {
      const ir::MatchBuffer& match = *matches_.at(buffer->data.get());
      located =
          located && match.buffer.same_as(buffer) && is_one_to_one(buffer) && indices.size() == buffer->shape.size();
      const std::vector<ir::Range>& region = match.source.region;
      if (located) indices.insert(indices.begin(), region.size() - indices.size(), ir::constant(0));
      for (std::size_t d = 0; located && d < region.size(); ++d)
        indices[d] = index_op(ir::Kind::Add, region[d].min, indices[d]);
      buffer = match.source.buffer;
    }
    const Memory memory = buffer->data.get();
    // The launch checks that a written parameter does not overlap itself.
    const auto is_it = [&](const ir::Param& param) { return param.buffer.same_as(buffer); };
    located =
        located && is_one_to_one(buffer) && (has_spaced_strides(*buffer) || ranges::any_of(function.params(), is_it));
    if (!located || (!indices.empty() && indices.back()->dtype.is_vector())) opaque_.insert(memory);
    accesses.push_back(
        {current_, &node, memory, located ? std::move(buffer) : nullptr, std::move(indices), guards_, writes});
  }

  int current_ = -1;
  int before_ = -1;
  int arithmetic_ = -1;
  NodeMap<const Declaration*> declared_;  // The first declaration of each memory.
  Vector<std::pair<ir::Expr, bool>> guards_;
  NodeMap<const ir::MatchBuffer*> matches_;
  NodeSet opaque_;
  NodeSet aliased_;
};

}  // namespace tirpp::detail
