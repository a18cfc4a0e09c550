// The verifier's walk: scoping, and the rules of statements.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/ir/type_rules.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp {
namespace detail {

class Verifier {
 public:
  void run(const AnyNode& root) {
    if (!root) throw BuildError({}, "there is nothing to verify: the tree is null");
    closed_ = root->is<ir::Function>();
    alone_ = root.get();
    ir::visit(root, [this](const ir::Node& node, ir::Visitor& walk) {
      walk_ = &walk;
      check(node);
    });
  }

 private:
  /// Ends the scope of all that is defined while it lives.
  class Scope {
   public:
    explicit Scope(Verifier& verifier) : verifier_(verifier), size_(verifier.defined_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      for (; verifier_.defined_.size() > size_; verifier_.defined_.pop_back()) *verifier_.defined_.back() = false;
    }

   private:
    Verifier& verifier_;
    std::size_t size_;
  };

  [[nodiscard]] bool in_scope(const ir::Node& node) const {
    const auto* known = visible_.find(&node);
    return known != visible_.end() && known->second;
  }

  template <class N>
  void define(const ir::Node& parent, const ir::Ptr<N>& node) {
    if (!node) malformed(parent, "its variable or buffer is missing");
    bool& visible = visible_[node.get()];
    if (visible) malformed(parent, '\'', node->name, "' is already defined");
    visible = true;
    defined_.push_back(&visible);
  }

  template <class N>
  void use(const ir::Node& parent, const N& node) const {
    const auto known = visible_.find(&node);
    if (known == visible_.end() ? !closed_ : known->second) return;
    throw BuildError(parent.span, concat('\'', node.name, "' is used outside the scope that defines it"));
  }

  void bind(const ir::Node& parent, const ir::Ptr<ir::Var>& var, const ir::Expr& value) {
    (*walk_)(value);
    define(parent, var);
    TypeRules(parent).expect(value, var->dtype, "the value");
    TypeRules(parent).expect(value, is_element, "the value");
  }

  void define_axis(const ir::Node& parent, const ir::IterVar& axis) {
    walk_range(axis.domain);
    TypeRules(parent).range(axis.domain);
    define(parent, axis.var);
    TypeRules(parent).expect(axis.domain.min, axis.var->dtype, "an axis's domain");
  }

  void define_buffer(const ir::Node& parent, const ir::Buffer& buffer, Role role) {
    define(parent, buffer);
    const TypeRules rules(parent);
    rules.require(buffer->data && buffer->data->type.form == ir::Type::Form::pointer, "a buffer's data is a pointer");
    rules.require(exists(buffer->dtype) && is_element(buffer->dtype), "a buffer holds numbers or bools");
    rules.require(buffer->strides.empty() || buffer->strides.size() == buffer->shape.size(),
                  "a buffer has no strides, or one for each dimension");
    rules.require(buffer->alignment == 0 || std::has_single_bit(static_cast<unsigned>(buffer->alignment)),
                  "an alignment is a power of two");
    rules.require(buffer->offset_factor >= 0, "an offset factor is not negative");
    if (role == Role::allocate || (role == Role::match && !in_scope(*buffer->data))) define(parent, buffer->data);
    use(parent, *buffer->data);
    const auto size = [&](const ir::Expr& expr) {
      rules.expect(expr, is_index, "an extent, a stride or an offset");
      const auto* symbol = expr.as<ir::Var>();
      if (symbol != nullptr && role == Role::match && !in_scope(*symbol)) define(parent, ir::Ptr(symbol));
      (*walk_)(expr);
    };
    for (const ir::Expr& extent : buffer->shape) size(extent);
    for (const ir::Expr& stride : buffer->strides) size(stride);
    if (buffer->elem_offset) size(buffer->elem_offset);
  }

  void walk_range(const ir::Range& range) {
    (*walk_)(range.min);
    (*walk_)(range.extent);
  }

  void walk_annotations(const std::vector<ir::Annotation>& annotations) {
    for (const ir::Annotation& annotation : annotations) (*walk_)(annotation.value);
  }

  void use_region(const ir::Node& parent, const ir::Buffer& buffer, const std::vector<ir::Range>& ranges) {
    TypeRules(parent).region(buffer, ranges);
    use(parent, *buffer);
    for (const ir::Range& range : ranges) walk_range(range);
  }

  void body(const ir::Node& parent, const ir::Stmt& stmt) {
    TypeRules(parent).require(bool(stmt), "a statement is missing");
    const Scope scope(*this);
    (*walk_)(stmt);
  }

  void body_in_loops(const ir::Node& parent, const ir::Stmt& stmt, int loops) {
    const int outer = std::exchange(loops_, loops);
    body(parent, stmt);
    loops_ = outer;
  }

  void check(const ir::Node& node) {
    if (node.is<ir::ExprNode>()) return expression(node);
    if (node.is<ir::StmtNode>()) return statement(node);
    if (node.is<ir::BufferNode>()) return define_buffer(node, ir::Ptr(node.as<ir::BufferNode>()), Role::match);
    const auto& function = *node.as<ir::Function>();
    // Scalars first: a buffer's shape may name one that comes after it.
    for (const ir::Param& param : function.params) define(node, param.var);
    for (const ir::Param& param : function.params) {
      if (!param.buffer) continue;
      TypeRules(node).require(param.buffer->data.same_as(param.var), "a buffer parameter's variable is its data");
      define_buffer(node, param.buffer, Role::match);
    }
    walk_annotations(function.attrs);
    result_ = function.return_type.dtype;
    body(node, function.body);
  }

  void expression(const ir::Node& node) {
    if (const auto* variable = node.as<ir::Var>()) {
      use(*user_, *variable);
    } else if (const auto* let = node.as<ir::Let>()) {
      const Scope scope(*this);
      bind(node, let->var, let->value);
      TypeRules(node).expect(let->body, is_element, "the body");
      (*walk_)(let->body);
    } else if (const auto* reduce = node.as<ir::Reduce>()) {
      reduction(*reduce);
    } else {
      walk_->children(node);
    }
    TypeRules(node).expression();
    if (const auto* load = node.as<ir::BufferLoad>()) use(node, *load->buffer);
    if (const auto* call = node.as<ir::Call>();
        call != nullptr && call != alone_ && row_of(call->op).effect != Effect::none) {
      malformed(node, row_of(call->op).name,
                " has an effect, so it must be the whole value of a LetStmt or an Evaluate");
    }
  }

  void reduction(const ir::Reduce& reduce) {
    const TypeRules rules(reduce);
    const ir::Reducer& combiner = reduce.combiner;
    const std::size_t count = reduce.source.size();
    rules.require(combiner.lhs.size() == count && combiner.rhs.size() == count && combiner.result.size() == count &&
                      combiner.identity.size() == count && static_cast<std::size_t>(reduce.value_index) < count,
                  "the combiner has one entry for each source, and value_index picks one");
    {
      const Scope scope(*this);
      for (std::size_t i = 0; i < count; ++i) {
        define(reduce, combiner.lhs[i]);
        define(reduce, combiner.rhs[i]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        for (const ir::Expr& part :
             {ir::Expr(combiner.lhs[i]), ir::Expr(combiner.rhs[i]), combiner.result[i], combiner.identity[i]}) {
          rules.expect(part, rules.type(reduce.source[i]), "the combiner");
          (*walk_)(part);
        }
      }
    }
    const Scope scope(*this);
    for (const ir::IterVar& axis : reduce.axes) define_axis(reduce, axis);
    for (const ir::Expr& source : reduce.source) (*walk_)(source);
    rules.optional_condition(reduce.condition);
    (*walk_)(reduce.condition);
  }

  void condition(const ir::Node& parent, const ir::Expr& expr) {
    (*walk_)(expr);
    TypeRules(parent).condition(expr);
  }

  void statement(const ir::Node& node) {
    user_ = &node;
    const TypeRules rules(node);
    if (const auto* let = node.as<ir::LetStmt>()) {
      alone_ = let->value.get();
      bind(node, let->var, let->value);
    } else if (const auto* evaluate = node.as<ir::Evaluate>()) {
      rules.require(bool(evaluate->value), "the value is missing");
      alone_ = evaluate->value.get();
      walk_->children(node);
    } else if (const auto* store = node.as<ir::BufferStore>()) {
      walk_->children(node);
      rules.expect(store->value, rules.access(store->buffer, store->indices), "the value");
      use(node, *store->buffer);
      if (store->predicate)
        rules.expect(store->predicate,
                     dtype_of<bool>.with_lanes(store->indices.empty() ? 1 : store->indices.back()->dtype.lanes()),
                     "the mask");
      if (store->buffer->read_only) malformed(node, '\'', store->buffer->name, "' is read-only");
    } else if (const auto* sequence = node.as<ir::SeqStmt>()) {
      const Scope scope(*this);
      rules.require(ranges::all_of(sequence->stmts, [](const ir::Stmt& stmt) { return bool(stmt); }),
                    "a statement is missing");
      walk_->children(node);
    } else if (const auto* assertion = node.as<ir::AssertStmt>()) {
      condition(node, assertion->condition);
    } else if (const auto* branch = node.as<ir::IfThenElse>()) {
      condition(node, branch->condition);
      body(node, branch->then_case);
      if (branch->else_case) body(node, branch->else_case);
    } else if (const auto* repeat = node.as<ir::While>()) {
      condition(node, repeat->condition);
      body_in_loops(node, repeat->body, loops_ + 1);
    } else if (const auto* exit = node.as<ir::Return>()) {
      walk_->children(node);
      rules.require(!exit->value || !closed_ || exit->value->dtype == result_,
                    "its value must have the function's return type");
    } else if (node.is<ir::Jump>()) {
      rules.require(loops_ > 0 || !closed_, "it is outside any loop");
    } else if (const auto* loop = node.as<ir::For>()) {
      check_loop(*loop);
    } else if (const auto* attribute = node.as<ir::AttrStmt>()) {
      check_attribute(*attribute);
    } else if (const auto* block = node.as<ir::Block>()) {
      check_block(*block);
    } else if (const auto* realize = node.as<ir::BlockRealize>()) {
      rules.require(realize->block && realize->values.size() == realize->block->axes.size(),
                    "it has one value for each axis");
      walk_->children(node);
      rules.optional_condition(realize->predicate);
      for (std::size_t i = 0; i < realize->values.size(); ++i) {
        rules.expect(realize->values[i], realize->block->axes[i].var->dtype, "an axis's value");
      }
    } else {
      check_memory(node);
    }
    alone_ = nullptr;
  }

  void check_memory(const ir::Node& node) {
    if (const auto* allocate = node.as<ir::Allocate>()) {
      if (allocate->condition) condition(node, allocate->condition);
      define_buffer(node, allocate->buffer, Role::allocate);
      walk_annotations(allocate->annotations);
    } else if (const auto* view = node.as<ir::DeclBuffer>()) {
      define_buffer(node, view->buffer, Role::define);
    } else if (const auto* table = node.as<ir::AllocateConst>()) {
      define_buffer(node, table->buffer, Role::allocate);
      Bits bytes = table->buffer->dtype.bytes();
      for (const ir::Expr& extent : table->buffer->shape) bytes *= constant_of(extent).value_or(0).bits;
      TypeRules(node).require(bytes == table->data.size(), "the data must fill a buffer of constant shape");
    } else if (const auto* realize = node.as<ir::BufferRealize>()) {
      const Scope scope(*this);
      if (realize->condition) condition(node, realize->condition);
      define_buffer(node, realize->buffer, Role::allocate);
      use_region(node, realize->buffer, realize->bounds);
      body(node, realize->body);
    }
  }

  void check_loop(const ir::For& loop) {
    const Scope scope(*this);
    const TypeRules rules(loop);
    (*walk_)(loop.step);
    define_axis(loop, {loop.var, {loop.min, loop.extent}});
    if (loop.step) rules.expect(loop.step, loop.var->dtype, "the step");
    const auto* step = loop.step.as<ir::IntImm>();
    rules.require(step == nullptr || step->value > 0, "the step must be positive");
    rules.require((loop.loop_kind == ir::ForKind::thread_binding) != loop.thread_tag.empty(),
                  "a loop has a thread tag exactly when it is a thread_binding");
    walk_annotations(loop.annotations);
    body_in_loops(loop, loop.body, loops_ + 1);
  }

  void check_attribute(const ir::AttrStmt& attribute) {
    const Scope scope(*this);
    const TypeRules rules(attribute);
    (*walk_)(attribute.value);
    if (attribute.axis) define_axis(attribute, *attribute.axis);
    if (attribute.key == ir::AttrKey::thread_extent) {
      if (!attribute.axis || attribute.axis->thread_tag == ir::ThreadTag::other) {
        malformed(attribute, "a thread_extent needs an axis whose tag is one of ", thread_tag_list());
      }
      rules.expect(attribute.value, attribute.axis->var->dtype, "the extent");
    }
    body_in_loops(attribute, attribute.body, attribute.axis || attribute.key == ir::AttrKey::device_entry ? 0 : loops_);
  }

  void check_block(const ir::Block& block) {
    const Scope scope(*this);
    for (const ir::IterVar& axis : block.axes) define_axis(block, axis);
    for (const ir::Buffer& buffer : block.alloc_buffers) define_buffer(block, buffer, Role::allocate);
    for (const ir::MatchBuffer& match : block.match_buffers) {
      use_region(block, match.source.buffer, match.source.region);
      define_buffer(block, match.buffer, Role::match);
      TypeRules(block).require(
          match.buffer->dtype == match.source.buffer->dtype && match.buffer->shape.size() <= match.source.region.size(),
          "a matched buffer has its source's type, and no more dimensions");
    }
    for (const ir::BufferRegion& read : block.reads) use_region(block, read.buffer, read.region);
    for (const ir::BufferRegion& write : block.writes) use_region(block, write.buffer, write.region);
    walk_annotations(block.annotations);
    if (block.init) body(block, block.init);
    body(block, block.body);
  }

  ir::Visitor* walk_ = nullptr;
  NodeMap<bool> visible_;
  Vector<bool*> defined_;
  const ir::Node nowhere_{};
  const ir::Node* user_ = &nowhere_;  // The statement being checked: a variable's own span is its definition's.
  const ir::Node* alone_ = nullptr;   // The one call that may have an effect here.
  DataType result_;
  int loops_ = 0;
  bool closed_ = false;
};

}  // namespace detail

TIRPP_INLINE void ir::verify(const Tree& tree) { detail::Verifier().run(tree.root); }

}  // namespace tirpp
