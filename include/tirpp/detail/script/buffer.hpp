// Parameters, allocations, views and regions as TVMScript.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/script/call.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class BufferScript : protected ExprScript {
 protected:
  /// A buffer parameter that the signature cannot describe, and the name of the handle that stands for it.
  struct Handle {
    ir::Buffer buffer;
    std::string name;
  };

  /// Starts a line.
  template <class... Parts>
  void line(const Parts&... parts) {
    out_.append(static_cast<std::size_t>(indent_) * 4, ' ');
    put(parts...);
  }

  /// `lead` and a dictionary, unless it would be empty.
  void annotations(std::string_view lead, const std::vector<ir::Annotation>& list) {
    if (list.empty()) return;
    put(lead, '{');
    each(list, [&](const ir::Annotation& entry) {
      put(python_string(entry.key), ": ");
      // TVM's passes read a flag or a number as Python's own, and refuse a node.
      const auto* whole = entry.value.as<ir::IntImm>();
      const auto* real = entry.value.as<ir::FloatImm>();
      if (whole != nullptr && whole->dtype.is_bool()) return put(whole->value != 0 ? "True" : "False");
      const bool plain = real != nullptr && real->dtype == dtype_of<double> && std::isfinite(real->value);
      plain ? put(python_float(real->value)) : put(entry.value);
    });
    put('}');
  }

  /// The arguments that every way of making a buffer takes. A scope equal to `implied` is left out.
  void description(const ir::BufferNode& buffer, ir::StorageScope implied = ir::StorageScope::global) {
    tuple(buffer.shape);
    options(buffer, implied);
  }

  /// Prints the parameter list, and returns the buffers that are left for `match_parameter`.
  Vector<Handle> parameters(const std::vector<ir::Param>& params) {
    // The parameters have first pick of the names, and a shape may name a scalar that comes after it.
    for (const ir::Param& param : params) param.buffer ? names_.allocate(param.buffer) : names_.define(param.var);
    Vector<Handle> handles;
    each(params, [&](const ir::Param& param) {
      if (!param.buffer) return scalar_parameter(param.var);
      const std::string name = names_.use(param.buffer);
      if (!fits_signature(*param.buffer)) {
        handles.push_back({param.buffer, names_.fresh(name + "_handle")});
        return put(handles.back().name, ": T.handle");
      }
      put(name, ": T.Buffer((");
      each(param.buffer->shape,
           [&](const ir::Expr& extent) { extent.as<ir::Var>() ? put('"', extent, '"') : put(extent); });
      put(param.buffer->shape.size() == 1 ? ",)" : ")");
      options(*param.buffer, ir::StorageScope::global);
      put(')');
    });
    return handles;
  }

  void match_parameter(const Handle& handle) {
    declare_symbols(*handle.buffer);
    line(names_.use(handle.buffer), " = T.match_buffer(", handle.name, ", ");
    description(*handle.buffer);
    put(')', remarks(*handle.buffer), '\n');
  }

  void match_region(const ir::MatchBuffer& match) {
    if (!match.buffer) return line("None\n");
    declare_symbols(*match.buffer);
    const bool same_data = match.source.buffer && match.source.buffer->data.same_as(match.buffer->data);
    line(same_data ? names_.define(match.buffer) : names_.allocate(match.buffer), " = T.match_buffer(");
    region(match.source.buffer, match.source.region);
    put(", ");
    tuple(match.buffer->shape);
    options(*match.buffer, ir::StorageScope::global, true);
    // Without a factor, TVM would require the region to start where its buffer does.
    const bool placed = match.buffer->elem_offset || match.buffer->offset_factor != 0;
    put(placed ? ")" : ", offset_factor=1)", remarks(*match.buffer), '\n');
  }

  /// Leaves its line open.
  void allocation(const ir::Buffer& buffer, const std::vector<ir::Annotation>& notes = {}) {
    if (!buffer) return line("None");
    const ir::StorageScope scope = scope_of(*buffer).id();
    const bool has_own_form = scope == ir::StorageScope::local || scope == ir::StorageScope::shared;
    line(names_.allocate(buffer), " = T.alloc_", has_own_form ? ir::name_of(scope) : "buffer", '(');
    description(*buffer, has_own_form ? scope : ir::StorageScope::global);
    annotations(", annotations=", notes);
    put(')', remarks(*buffer));
  }

  void block_allocation(const ir::Buffer& buffer) {
    if (!buffer) return line("None\n");
    line(names_.allocate(buffer), " = T.sblock_alloc_buffer(");
    description(*buffer);
    put(')', remarks(*buffer), '\n');
  }

  void view(const ir::Buffer& buffer) {
    if (!buffer) return line("None\n");
    const std::string data = names_.use(buffer->data);
    line(names_.define(buffer), " = T.decl_buffer(");
    description(*buffer);
    put(", data=", data, ')', remarks(*buffer), '\n');
  }

  /// TVM has no realize. The whole buffer is allocated, which covers any region.
  void realization(const ir::BufferRealize& realize) {
    allocation(realize.buffer);
    put("  # realizes ");
    region(realize.buffer, realize.bounds);
    realize.condition ? put(" only if ", realize.condition, '\n') : put('\n');
  }

  /// TVM has no constant allocation. Stores fill an ordinary one, through a flat view if need be.
  void constants(const ir::AllocateConst& table) {
    allocation(table.buffer);
    put("  # constant\n");
    const DataType dtype = table.buffer ? table.buffer->dtype.scalar() : DataType{};
    const auto size = static_cast<std::size_t>(dtype.bytes());
    if (size == 0 || size > sizeof(Bits)) return;
    const std::size_t count = table.data.size() / size;
    std::string name = names_.use(table.buffer);
    if (table.buffer->shape.size() != 1 || table.buffer->dtype.is_vector()) {
      name = names_.fresh(name + "_flat");
      line(name, " = T.decl_buffer((", concat(count), ",), ", dtype, ", scope=", python_string(scope_of(*table.buffer)),
           ", data=", names_.use(table.buffer->data), ")\n");
    }
    for (std::size_t i = 0; i < count; ++i) {
      Bits raw = 0;
      for (std::size_t byte = 0; byte < size; ++byte) raw |= Bits{table.data[i * size + byte]} << (8 * byte);
      line(name, '[', concat(i), "] = ", script_constant({dtype, from_memory(dtype, raw)}), '\n');
    }
  }

  void regions(std::string_view lead, const std::vector<ir::BufferRegion>& list) {
    line(lead);
    each(list, [&](const ir::BufferRegion& item) { region(item.buffer, item.region); });
    put(")\n");
  }

  int indent_ = 0;

 private:
  static ir::Keyword<ir::StorageScope> scope_of(const ir::BufferNode& buffer) {
    return buffer.data ? buffer.scope() : ir::StorageScope::global;
  }

  /// Comments on what TVM's buffers do not have.
  static std::string remarks(const ir::BufferNode& buffer) {
    std::string text = buffer.buffer_type == ir::BufferType::auto_broadcast ? "  # auto-broadcast" : "";
    std::string_view lead = "  # axis separators ";
    for (const int axis : buffer.axis_separators) text += concat(std::exchange(lead, ", "), axis);
    return text;
  }

  /// Given a factor and no offset, TVM makes the offset a new variable. Only a matched region defines it.
  void options(const ir::BufferNode& buffer, ir::StorageScope implied, bool matches_region = false) {
    put(", ", buffer.dtype);
    if (!buffer.strides.empty()) {
      put(", strides=");
      tuple(buffer.strides);
    }
    if (buffer.elem_offset) put(", elem_offset=", buffer.elem_offset);
    if (buffer.offset_factor != 0) {
      put(buffer.elem_offset || matches_region ? "" : ", elem_offset=0",
          ", offset_factor=", concat(buffer.offset_factor));
    }
    if (scope_of(buffer) != implied) put(", scope=", python_string(scope_of(buffer)));
    if (buffer.alignment != 0) put(", align=", concat(buffer.alignment));
  }

  void region(const ir::Buffer& buffer, const std::vector<ir::Range>& ranges) {
    put(names_.use(buffer), '[');
    each(ranges, [&](const ir::Range& side) {
      is_integer(side.extent, 1) ? put(side.min) : put(side.min, ':', stop_of(side));
    });
    put(ranges.empty() ? "()]" : "]");
  }

  void scalar_parameter(const ir::Ptr<ir::Var>& var) {
    const std::string name = names_.use(var);
    if (!var) return put(name);
    put(name, ": ", script_type(var->type, var->dtype, name));
  }

  /// In a signature, TVM takes a variable only as a quoted extent, and makes a new one an int32.
  static bool fits_signature(const ir::BufferNode& buffer) {
    const auto constant = [](const ir::Expr& size) { return size.as<ir::IntImm>() != nullptr; };
    const auto quotable = [&](const ir::Expr& size) {
      const auto* symbol = size.as<ir::Var>();
      return constant(size) ||
             (symbol != nullptr && symbol->dtype == dtype_of<int> && !is_script_global(sanitize(symbol->name)));
    };
    return ranges::all_of(buffer.shape, quotable) && ranges::all_of(buffer.strides, constant) &&
           (!buffer.elem_offset || constant(buffer.elem_offset)) && remarks(buffer).empty();
  }

  /// Declares the variables that a match defines.
  void declare_symbols(const ir::BufferNode& buffer) {
    const auto declare = [&](const ir::Expr& size) {
      const auto* symbol = size.as<ir::Var>();
      if (symbol != nullptr && !names_.has(*symbol)) names_.declare(ir::Ptr(symbol));
    };
    for (const ir::Expr& extent : buffer.shape) declare(extent);
    for (const ir::Expr& stride : buffer.strides) declare(stride);
    declare(buffer.elem_offset);
  }
};

}  // namespace tirpp::detail
