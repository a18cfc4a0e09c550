// The C function that checks the arguments for one target's program, in the order of bind.hpp, and launches it.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/driver/tensor_map.hpp"
#include "tirpp/detail/export/code.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail::exported {

/// "file:line" as a C string, which is empty if it is not known.
inline std::string place(Span span) { return c_string(span.known() ? concat(span) : ""); }

/// Its parameters are `gpu`, `stream`, and then `p0`, `p1` and so on: numbers, and pointers to `tirpp_array`s.
class Launcher : HostCode {
 public:
  Launcher(const Program& program, const std::vector<cuda::KernelEntry>& kernels)
      : HostCode(program), program_(program), params_(program.function.params()), kernels_(kernels) {}

  std::string body() && {
    for (std::size_t i = 0; i < program_.given; ++i) {
      if (!params_[i].buffer) take_scalar(i);
    }
    for_each_buffer(&Launcher::take_buffer);
    for_each_buffer(&Launcher::check_layout);
    for (const auto& check : program_.checks) check_assertion(*check);
    for (std::size_t k = 0; k < program_.launches.size(); ++k) size_launch(k);
    blame(program_.function.span());
    for_each_buffer(&Launcher::check_memory);
    for (std::size_t i = program_.given; i < params_.size(); ++i)
      line("const tirpp_int bytes", i, " = ", bytes(*params_[i].buffer), ';');
    for (std::size_t i = program_.given; i < params_.size(); ++i)
      line("unsigned long long p", i, " = tirpp_take_workspace(gpu, ", c_string(params_[i].name()), ", bytes", i,
           ", stream);");
    for (std::size_t k = 0; k < program_.launches.size(); ++k) encode_maps(k);
    for (std::size_t k = 0; k < program_.launches.size(); ++k) start(k);
    for (std::size_t i = program_.given; i < params_.size(); ++i) line("tirpp_drop_workspace(gpu, p", i, ", stream);");
    return text();
  }

 private:
  void for_each_buffer(void (Launcher::*step)(std::size_t, const ir::BufferNode&, const ParamUse&)) {
    for (std::size_t i = 0; i < program_.given; ++i) {
      if (params_[i].buffer) (this->*step)(i, *params_[i].buffer, program_.params[i]);
    }
  }

  void blame(Span span) { line("tirpp_place = ", place(span), ';'); }

  void take_scalar(std::size_t i) {
    const ir::Var& var = *params_[i].var;
    const std::string given = concat(c_string(var.name), ", p", i, ", ", type_constant(var.dtype), ", ");
    taken_.insert(&var);
    if (!var.dtype.is_float())
      return line("tirpp_scalar ", variable(var), " = tirpp_take_int(", given, var.is<ir::SizeVar>() ? 1 : 0, ");");
    const FloatFormat format = var.dtype.bits() == 64 ? f32_format : format_of(var.dtype);
    line("tirpp_scalar ", variable(var), " = tirpp_take_float(", given, format.mantissa_bits, ", ", format.largest(),
         ");");
  }

  void take_buffer(std::size_t i, const ir::BufferNode& buffer, const ParamUse& use) {
    const DataType dtype = use.is_pointer ? use.pointee : buffer.dtype;
    line("tirpp_check_kind(p", i, ", ", dtype.is_void() ? "0" : type_constant(dtype), ", ",
         use.is_pointer ? "-1" : concat(buffer.shape.size()), ");");
    const auto take = [&](const ir::Expr& size, const auto&... given) {
      const auto* var = size.as<ir::Var>();
      if (var == nullptr || !taken_.insert(var).second) return;
      line("tirpp_scalar ", variable(*var), " = tirpp_take_size(p", i, ", ", c_string(var->name), ", ", given..., ", ",
           type_constant(var->dtype), ");");
    };
    if (use.is_pointer) return take(buffer.shape[0], 'p', i, "->bytes");
    for (std::size_t d = 0; d < buffer.shape.size(); ++d) take(buffer.shape[d], 'p', i, "->shape[", d, ']');
    for (std::size_t d = 0; d < buffer.strides.size(); ++d)
      take(buffer.strides[d], "tirpp_matters(p", i, ", ", d, ") ? p", i, "->strides[", d, "] : 0");
  }

  void check_layout(std::size_t i, const ir::BufferNode& buffer, const ParamUse& use) {
    const auto check = [&](const char* function, std::size_t d, const ir::Expr& size) {
      const auto* var = size.as<ir::Var>();
      const std::string label = size->is<ir::IntImm>() ? "" : (var != nullptr ? var->name : to_script(size)) + " = ";
      line(function, "(p", i, ", ", d, ", ", c_string(label), ", ", value(size), ");");
    };
    for (std::size_t d = 0; d < buffer.shape.size() && !use.is_pointer; ++d)
      check("tirpp_check_extent", d, buffer.shape[d]);
    if (buffer.strides.empty()) line("tirpp_check_compact(p", i, ");");
    for (std::size_t d = 0; d < buffer.strides.size(); ++d)
      block(concat("if (tirpp_matters(p", i, ", ", d, "))"),
            [&] { check("tirpp_check_stride", d, buffer.strides[d]); });
  }

  void check_assertion(const ir::AssertStmt& check) {
    std::vector<const ir::Var*> shown;
    std::string format = "an assertion fails";
    std::string values;
    ir::visit(check.condition, [&](const ir::Var& var) {
      if (ranges::count(shown, &var) > 0) return;
      format += shown.empty() ? " for %s = %s" : ", %s = %s";
      values += concat(", ", c_string(var.name), var.dtype.is_float() ? ", tirpp_show_float(" : ", tirpp_show_int(",
                       value(ir::Ptr(&var)), ").text");
      shown.push_back(&var);
    });
    blame(check.span);
    line("if (!", value(check.condition), ") tirpp_fail(", c_string(format + "%s"), values, ", ",
         c_string(check.message.empty() ? "" : ": " + check.message), ");");
  }

  std::string bytes(const ir::BufferNode& buffer) {
    std::string size = concat(buffer.dtype.bytes());
    for (const ir::Expr& extent : buffer.shape)
      size = concat("tirpp_grow(", size, ", ", value(extent), ", ", c_string(buffer.name), ')');
    return size;
  }

  void size_launch(std::size_t k) {
    const Launch& launch = program_.launches[k];
    const std::string size = concat("size", k);
    blame(launch.span);
    line("tirpp_size ", size, " = {{0, 0, 0, 0, 0, 0}, 0};");
    if (!launch.shared.empty()) line("int64_t offsets", k, '[', launch.shared.size(), "] = {0};");
    if (!launch.tensor_maps.empty()) {
      line("tirpp_map maps", k, '[', launch.tensor_maps.size(), "];");
      line("memset(maps", k, ", 0, sizeof maps", k, ");");
    }
    // An empty grid runs nothing, whatever else it asks for.
    block("do", [&] {
      std::vector<std::string> extents;
      for (const ir::Expr& extent : launch.extents) {
        extents.push_back(extent ? value(extent) : "1");
        if (extent && extents.size() <= 3) line("if (", extents.back(), " == 0) break;");
      }
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        line(size, ".extents[", axis, "] = tirpp_axis(", c_string(ir::name_of(thread_tags[axis])), ", ", extents[axis],
             ", ", axis_limits[axis], ");");
      }
      line("if (!tirpp_has_threads(&", size, ")) break;");
      if (launch.cluster > 1) line("tirpp_check_cluster(&", size, ", ", launch.cluster, ");");
      for (std::size_t j = 0; j < launch.tensor_maps.size(); ++j) measure_map(map_name(k, j), launch.tensor_maps[j]);
      for (std::size_t j = 0; j < launch.shared.size(); ++j) {
        const ir::BufferNode& buffer = *launch.shared[j].buffer;
        line("offsets", k, '[', j, "] = tirpp_share(gpu, ", k, ", &", size, ", ", c_string(buffer.name), ", ",
             bytes(buffer), ", ", launch.shared[j].alignment, ");");
      }
    });
    line("while (0);");
  }

  static std::string map_name(std::size_t k, std::size_t j) { return concat("maps", k, '[', j, ']'); }

  [[nodiscard]] std::string address(std::size_t i) const {
    return concat('p', i, i < program_.given ? "->address" : "");
  }

  void measure_map(const std::string& name, const TensorMap& map) {
    const ir::BufferNode& buffer = *map.buffer;
    for (std::size_t d = map.box.size(); d-- > 0;) {
      const std::string extent = value(buffer.shape[d]);
      line("tirpp_measure(&", name, ", ", c_string(buffer.name), ", ", d, ", ", buffer.dtype.bytes(), ", ", extent,
           ", ", buffer.strides.empty() ? "-1" : value(buffer.strides[d]), ", ", map.box[d], ");");
    }
  }

  void encode_maps(std::size_t k) {
    const std::vector<TensorMap>& maps = program_.launches[k].tensor_maps;
    for (std::size_t j = 0; j < maps.size(); ++j) {
      line("tirpp_encode(gpu, &", map_name(k, j), ", ", address(maps[j].param), ", ", maps[j].buffer->dtype.bytes(),
           ", ", cuda::element_code(maps[j]), ", ", cuda::swizzle_code(maps[j]), ");");
    }
  }

  void check_memory(std::size_t i, const ir::BufferNode& buffer, const ParamUse& use) {
    if (use.alignment > 1) line("tirpp_check_start(p", i, ", ", use.alignment, ");");
    for (std::size_t d = 0; d < buffer.shape.size() && !use.is_pointer; ++d) {
      if (use.stride_alignment[d] > 1) line("tirpp_check_rows(p", i, ", ", d, ", ", use.stride_alignment[d], ");");
    }
    if (!use.written) return;
    line("tirpp_check_distinct(p", i, ");");
    for (std::size_t other = 0; other < program_.given; ++other) {
      if (other != i && params_[other].buffer && ranges::count(use.may_alias, other) == 0)
        line("tirpp_check_apart(p", i, ", p", other, ");");
    }
  }

  /// The driver reads as many bytes as a parameter has, and a little-endian value starts with its low ones.
  void start(std::size_t k) {
    using From = cuda::KernelArgument::From;
    std::string values;
    for (const auto& [from, position] : kernels_[k].arguments) {
      switch (from) {
        case From::buffer: values += '&' + address(position); break;
        case From::variable: values += concat("&v", position, ".bits"); break;
        case From::sm_count: values += "(void*)&gpu->sm_count"; break;
        case From::max_active_clusters: values += "(void*)&gpu->max_active_clusters"; break;
        case From::tensor_map: values += map_name(k, position) + ".encoded"; break;
        case From::shared_offset: values += concat("&offsets", k, '[', position, ']'); break;
      }
      values += ", ";
    }
    line("void* values", k, "[] = {", values, "NULL};");
    line("tirpp_start(gpu->functions[", k, "], &size", k, ", stream, values", k, ");");
  }

  const Program& program_;
  const std::vector<ir::Param>& params_;
  const std::vector<cuda::KernelEntry>& kernels_;
  std::unordered_set<const ir::Node*> taken_;
};

}  // namespace tirpp::detail::exported
