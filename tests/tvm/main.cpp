// `tvm_cases FOLDER` writes each group of cases into a folder of its own there.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "cases.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/runtime/executable.hpp"
#include "tirpp/script/script.hpp"

namespace witness {
namespace {

namespace ir = tp::ir;
using tp::detail::concat;
using tp::detail::join;
using tp::detail::Number;

/// One argument, of any type. A scalar has no shape.
struct Argument {
  std::string_view form = "buffer";
  tp::DataType dtype;
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{};
  std::vector<std::byte> bytes{};
};

std::int64_t extent_of(const ir::Expr& extent, const Run& how) {
  if (const auto* constant = extent.as<ir::IntImm>()) return constant->value;
  for (const auto& [name, size] : how.extents) {
    if (name == extent.as<ir::Var>()->name) return size;
  }
  return 7;
}

/// A stride that the kernel leaves open gets a gap after each row.
Argument layout(const ir::Param& param, const Run& how) {
  if (!param.buffer && !param.var->dtype.is_handle()) return {"scalar", param.var->dtype};
  if (!param.buffer) {
    const tp::DataType element = param.var->type.parts.at(0).dtype;
    return {"pointer", element.is_void() ? tp::dtype_of<int> : element, {16}, {1}};
  }
  Argument made{.dtype = param.buffer->dtype};
  for (const ir::Expr& extent : param.buffer->shape) made.shape.push_back(extent_of(extent, how));
  made.strides.resize(made.shape.size());
  std::int64_t compact = 1;
  for (std::size_t d = made.shape.size(); d-- > 0;) {
    const ir::Expr given = param.buffer->strides.empty() ? nullptr : param.buffer->strides[d];
    const auto* constant = given.as<ir::IntImm>();
    made.strides[d] = constant != nullptr ? constant->value : compact + (given ? 3 : 0);
    compact = made.strides[d] * made.shape[d];
  }
  return made;
}

void fill(Argument& argument, std::size_t position, const std::vector<double>& given) {
  const tp::DataType scalar = argument.dtype.scalar();
  const auto size = static_cast<std::size_t>(scalar.bytes());
  const std::size_t count =
      (argument.shape.empty() ? 1 : argument.shape[0] * argument.strides[0]) * argument.dtype.lanes();
  argument.bytes.resize(count * size);
  for (std::size_t i = 0; i < count; ++i) {
    const int mixed = static_cast<int>((i * 17 + position * 11 + 23) % 40) - 20;
    const int whole = argument.form == "scalar" ? 3 : mixed == 0 ? 20 : mixed;
    const Number number = !given.empty()      ? Number(given[i % given.size()])
                          : scalar.is_float() ? Number(whole * 0.25)
                          : scalar.is_bool()  ? Number(whole > 0)
                                              : Number(whole);
    const tp::detail::Bits bits = tp::detail::convert(number, scalar);
    std::memcpy(&argument.bytes[i * size], &bits, size);
  }
}

void simulate(const ir::PrimFunc& function, std::vector<Argument>& arguments) {
  std::vector<tp::detail::Array> arrays(arguments.size(), {tp::Device::simulator(), {}});
  std::vector<tp::detail::LaunchArgument> erased(arguments.size(), 0);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    auto& [form, dtype, shape, strides, bytes] = arguments[i];
    if (form == "scalar") {
      tp::detail::Bits raw = 0;
      std::memcpy(&raw, bytes.data(), bytes.size());
      erased[i].scalar = {dtype, tp::detail::from_memory(dtype, raw)};
    } else {
      arrays[i] = tp::detail::Array::over(dtype, bytes.data(), bytes.size() / dtype.bytes(), shape, strides, {});
      erased[i].array = &arrays[i];
    }
  }
  tp::detail::simulate(function, erased);
}

std::string hex(const std::vector<std::byte>& bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : bytes) text += {digits[static_cast<int>(byte) >> 4], digits[static_cast<int>(byte) & 15]};
  return text;
}

}  // namespace

Cases::Cases(std::string folder) : folder_(std::move(folder)) {
  std::filesystem::remove_all(folder_);
  std::filesystem::create_directories(folder_);
}

void Cases::write(std::string_view file, std::string_view text) const {
  const std::string path = concat(folder_, '/', file);
  std::FILE* out = std::fopen(path.c_str(), "wbx");
  if (out == nullptr) throw std::runtime_error(concat("cannot create ", path, ": do two cases have one name?"));
  const bool whole = std::fwrite(text.data(), 1, text.size(), out) == text.size();
  if (std::fclose(out) != 0 || !whole) throw std::runtime_error("cannot write " + path);
}

void Cases::print(const ir::PrimFunc& function) {
  ir::verify(function);
  write(function.name() + ".py", tp::to_script(function));
  ir::visit(function, [&](const ir::Node& node) {
    used_.insert(name_of(node.kind));
    if (const auto* call = node.as<ir::Call>()) used_.insert(tp::detail::row_of(call->op).name);
  });
}

void Cases::run(const ir::PrimFunc& function, const Run& how) {
  print(function);
  std::vector<Argument> before;
  std::vector<double> given = how.first;
  for (const ir::Param& param : function.params()) {
    before.push_back(layout(param, how));
    fill(before.back(), before.size(), param.buffer ? std::exchange(given, {}) : std::vector<double>{});
  }
  std::vector<Argument> after = before;
  simulate(function, after);

  std::string list;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const auto& [form, dtype, shape, strides, bytes] = before[i];
    list += concat(i > 0 ? ",\n" : "\n", R"({"form": ")", form, R"(", "dtype": ")", dtype.name(), R"(", "shape": [)",
                   join(shape), R"(], "strides": [)", join(strides), R"(], "before": ")", hex(bytes),
                   R"(", "after": ")", hex(after[i].bytes), "\"}");
  }
  write(function.name() + ".json",
        concat(R"({"tolerance": )", tp::detail::to_string(how.tolerance), R"(, "nans": )", how.nans ? "true" : "false",
               R"(, "simplify": )", how.simplify ? "true" : "false", R"(, "arguments": [)", list, "]}\n"));
}

std::vector<std::string_view> Cases::unused() const {
#define TIRPP_NAME(name) #name,
  std::vector<std::string_view> names{TIRPP_NODES(TIRPP_NAME)};
#undef TIRPP_NAME
  for (const auto& row : tp::detail::intrinsic_table) names.push_back(row.name);
  std::erase_if(names, [&](std::string_view name) { return used_.contains(name); });
  return names;
}

}  // namespace witness

int main(int count, char** words) try {
  if (count != 2) throw std::invalid_argument("usage: tvm_cases FOLDER");
  const std::string root = words[1];

  witness::Cases kernels(root + "/kernels");
  add_statements(kernels);
  add_expressions(kernels);
  add_blocks(kernels);
  kernels.write("unused.txt", tp::detail::join(kernels.unused()));

  witness::Cases schedules(root + "/schedules");
  add_inlinings(schedules);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
