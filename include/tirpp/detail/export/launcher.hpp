// The C function that checks the arguments for one target's program, and launches it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/driver/tensor_map.hpp"
#include "tirpp/detail/export/check_code.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::exported {

/// Its parameters are `gpu`, `stream`, and then the arguments.
class Launcher : CheckCode {
 public:
  Launcher(const Program& program, const Vector<cuda::KernelEntry>& kernels)
      : CheckCode(program), program_(program), params_(program.function.params()), kernels_(kernels) {}

  std::string body() && {
    print_checks();
    for (std::size_t i = program_.given; i < params_.size(); ++i) {
      line("unsigned long long p", i, " = tirpp_take_workspace(gpu, ", c_string(params_[i].name()), ", ",
           slots[list.workspace_bytes[i - program_.given]], ", stream);");
    }
    for (std::size_t k = 0; k < program_.launches.size(); ++k) {
      for (std::size_t j = 0; j < program_.launches[k].tensor_maps.size(); ++j) encode_map(k, j);
    }
    for (std::size_t k = 0; k < program_.launches.size(); ++k) start(k);
    for (std::size_t i = program_.given; i < params_.size(); ++i) line("tirpp_drop_workspace(gpu, p", i, ", stream);");
    return text();
  }

 private:
  static std::string map_name(std::size_t k, std::size_t j) { return concat("map", k, '_', j); }

  [[nodiscard]] std::string address(std::size_t i) const {
    return concat('p', i, i < program_.given ? "->address" : "");
  }

  void encode_map(std::size_t k, std::size_t j) {
    const TensorMap& map = program_.launches[k].tensor_maps[j];
    const TensorLayout& layout = list.launches[k].tensor_maps[j];
    std::string extents;
    std::string strides;
    std::string box;
    for (std::size_t i = 0; i < map.box.size(); ++i) {
      extents += concat("(uint64_t)", slots[layout.extents[i]], ", ");
      strides += concat("(uint64_t)", slots[layout.strides[i]], ", ");
      box += concat(map.box[map.box.size() - 1 - i], ", ");
    }
    line("tirpp_map ", map_name(k, j), " = {{0}, {", extents, "}, {", strides, "}, {", box, "}, ", map.box.size(),
         "};");
    line("if (", slots[list.launches[k].extents[0]], " != 0) tirpp_encode(gpu, &", map_name(k, j), ", ",
         address(map.param), ", ", map.buffer->dtype.bytes(), ", ", cuda::element_code(map), ", ",
         cuda::swizzle_code(map), ");");
  }

  /// The driver reads as many bytes as a parameter has, and a little-endian value starts with its low ones.
  void start(std::size_t k) {
    using From = cuda::KernelArgument::From;
    const LaunchSize& size = list.launches[k];
    std::string sizes;
    for (const std::int64_t slot : size.extents) sizes += concat("(unsigned)", slots[slot], ", ");
    line("const unsigned size", k, "[] = {", sizes, "(unsigned)", slots[size.shared_bytes], "};");
    std::string offsets;
    for (const std::int64_t slot : size.shared_offsets) offsets += slots[slot] + ", ";
    line("int64_t offsets", k, "[] = {", offsets, "0};");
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
    line("tirpp_start(gpu->functions[", k, "], size", k, ", stream, values", k, ");");
  }

  const Program& program_;
  const std::vector<ir::Param>& params_;
  const Vector<cuda::KernelEntry>& kernels_;
};

}  // namespace tirpp::detail::exported
