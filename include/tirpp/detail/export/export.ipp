// Putting an exported kernel's header and source together.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/workspace_pool.hpp"
#include "tirpp/detail/export/driver.hpp"
#include "tirpp/detail/export/launcher.hpp"
#include "tirpp/detail/export/memory.hpp"
#include "tirpp/detail/export/numbers.hpp"
#include "tirpp/detail/export/tensors.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/text_file.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/export/export.hpp"
#include "tirpp/nvrtc/build.hpp"

namespace tirpp {
namespace detail::exported {

/// As in the language.
inline constexpr int max_rank = 32;

inline constexpr std::array scalar_types{dtype_of<bool>,          dtype_of<std::int8_t>,   dtype_of<std::int16_t>,
                                         dtype_of<std::int32_t>,  dtype_of<std::int64_t>,  dtype_of<std::uint8_t>,
                                         dtype_of<std::uint16_t>, dtype_of<std::uint32_t>, dtype_of<std::uint64_t>,
                                         dtype_of<f16>,           dtype_of<bf16>,          dtype_of<float>,
                                         dtype_of<double>,        dtype_of<f8e4m3>,        dtype_of<f8e5m2>};

/// What all exported headers share. Those of different releases meet in one file, so it must never change.
inline std::string shared_declarations() {
  std::string types;
  for (const DataType dtype : scalar_types)
    types += concat("  ", type_constant(dtype), " = ", static_cast<int>(dtype.code()), " | ", dtype.bits(),
                    " << 8 | 1 << 16,\n");
  return concat(
      "#ifndef TIRPP_EXPORT_TYPES_1\n#define TIRPP_EXPORT_TYPES_1\n/* DLPack's code, bits and lanes. */\nenum {\n",
      types, R"c(};
#define TIRPP_VECTOR(type, lanes) (((type) & 0xFFFF) | (lanes) << 16)

/* Device memory, with its shape and strides on the host. Strides count elements, and NULL means compact and row-major. */
typedef struct tirpp_input { const void* data; int type; int rank; const int64_t* shape; const int64_t* strides; } tirpp_input;
typedef struct tirpp_output { void* data; int type; int rank; const int64_t* shape; const int64_t* strides; } tirpp_output;
struct CUstream_st;
#endif
)c");
}

inline std::string byte_array(const std::string& name, std::string_view bytes) {
  std::string text = concat("\n__attribute__((aligned(16))) static const unsigned char ", name, "[] = {");
  for (std::size_t i = 0; i < bytes.size(); ++i)
    text += concat(i % 32 == 0 ? "\n  " : "", static_cast<unsigned>(static_cast<unsigned char>(bytes[i])), ',');
  return text + "0};\n";
}

/// The newest compute capability that runs the code of `target`.
inline int last_version(Target target) {
  if (target.variant() == Target::Variant::portable) return std::numeric_limits<int>::max();
  return target.variant() == Target::Variant::family ? target.version() / 10 * 10 + 9 : target.version();
}

class Exporter {
 public:
  Exporter(const ir::Source& kernel, std::string_view name, const ExportOptions& options, Span span)
      : name_(concat(name, "_launch")), options_(options) {
    const auto refuse = [&](const auto&... why) {
      return CompileError(span, concat("cannot export ", c_string(name), ": ", why...));
    };
    if (!is_identifier(name)) throw refuse("the name must be a C identifier");
    std::vector<Target> targets = options.targets;
    if (targets.empty()) throw refuse("there is no target");
    ranges::sort(targets, {}, [](Target target) { return std::pair(target.version(), -last_version(target)); });
    targets.erase(ranges::unique(targets), targets.end());
    for (const Target target : targets) {
      const ir::PrimFunc function = kernel(target);
      programs_.push_back(lower(function, target, Pipeline::optimized));
      if (const std::string first = outline(programs_[0]), own = outline(programs_.back()); own != first)
        throw refuse("it takes (", first, ") for ", targets[0].name(), ", but (", own, ") for ", target.name());
      binaries_.push_back(tirpp::build(function, target, options.compile));
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] std::string header() const {
    return concat(notice, "#ifndef TIRPP_EXPORTED_", name_, "\n#define TIRPP_EXPORTED_", name_,
                  "\n\n#include <stdint.h>\n\n", shared_declarations(), R"c(
#ifdef __cplusplus
extern "C"
#endif
/* Checks the arguments, and puts the kernel on a stream of a device's primary context. Any thread may call it.
   It returns NULL, or else a message, which lasts until the thread's next call. If a check fails, nothing has run. */
)c",
                  prototype(false), ";\n\n#endif\n");
  }

  [[nodiscard]] std::string source() const {
    std::string code(devices_text);
    const auto has_maps = [](const Program& program) {
      return ranges::any_of(program.launches, [](const Launch& launch) { return !launch.tensor_maps.empty(); });
    };
    if (ranges::any_of(programs_, has_maps)) {
      code += concat("\nenum { tirpp_last_driver_with_wrong_bit = ", cuda::last_driver_with_wrong_bit,
                     ", tirpp_wrong_bit = ", cuda::wrong_bit, ", tirpp_large_tensor_bytes = ", cuda::large_tensor_bytes,
                     " };\n", tensor_maps_text);
    }
    if (ranges::any_of(programs_, [](const Program& program) { return program.params.size() > program.given; }))
      code += concat("\nenum { tirpp_kept_share = ", cuda::kept_share, " };\n", workspaces_text);
    std::string binaries;
    std::size_t most_kernels = 0;
    for (const Program& program : programs_) {
      const std::string target = program.target.name();
      const Vector<cuda::KernelEntry> kernels = cuda::emit(program, options_.compile).kernels;
      most_kernels = std::max(most_kernels, kernels.size());
      code +=
          concat("\nstatic void tirpp_run_", target, "(const tirpp_gpu* gpu, void* stream",
                 each([&](std::size_t i) { return concat(", ", is_buffer(i) ? "tirpp_array*" : c_type(i), " p", i); }),
                 ") {\n", Launcher(program, kernels).body(), "}\n");
      binaries += concat("    {", program.target.version(), ", ", last_version(program.target), ", tirpp_cubin_",
                         target, ", tirpp_ptx_", target, ", {");
      for (const cuda::KernelEntry& entry : kernels) binaries += c_string(entry.name) + ", ";
      const ClusterQuery query = program.cluster_query.value_or(ClusterQuery{.cluster = 0});
      binaries += concat("NULL}, {", query.launch, ", ", query.cluster, ", {", join(query.threads), "}, ",
                         query.shared_bytes, "}},\n");
    }
    std::string text =
        concat(opening(most_kernels), numbers_text, arithmetic_text(), tensors_text, driver_text(code), code);
    for (std::size_t t = 0; t < programs_.size(); ++t) {
      const std::vector<char>& cubin = binaries_[t].cubin();
      text += byte_array("tirpp_cubin_" + programs_[t].target.name(), {cubin.data(), cubin.size()});
      text += byte_array("tirpp_ptx_" + programs_[t].target.name(), binaries_[t].ptx());
    }
    return text + entry(binaries);
  }

 private:
  static constexpr std::string_view notice =
      "/* A kernel that tirpp exported. It needs NVIDIA's driver alone. Do not edit. */\n";

  /// "float32" for a scalar, and "float16[m, 64]" for a tensor. Names are made safe for a comment.
  static std::string outline(const Program& program, std::size_t i, bool with_extents) {
    const ir::Param& param = program.function.params()[i];
    const ParamUse& use = program.params[i];
    if (!param.buffer) return param.var->dtype.name();
    if (use.is_pointer) return concat(use.pointee.is_void() ? "any type" : use.pointee.name(), " of any shape");
    return concat(param.buffer->dtype.name(), '[',
                  join(param.buffer->shape,
                       [&](const ir::Expr& extent) -> std::string {
                         const auto constant = constant_of(extent);
                         if (!with_extents || (!constant && !extent->is<ir::Var>())) return "_";
                         return constant ? to_string(*constant) : sanitize(extent.as<ir::Var>()->name);
                       }),
                  ']');
  }

  static std::string outline(const Program& program) {
    std::vector<std::string> all;
    for (std::size_t i = 0; i < program.given; ++i) all.push_back(outline(program, i, false));
    return join(all);
  }

  template <class Text>
  [[nodiscard]] std::string each(Text text) const {
    std::string all;
    for (std::size_t i = 0; i < programs_[0].given; ++i) all += text(i);
    return all;
  }

  [[nodiscard]] const ir::Param& param(std::size_t i) const { return programs_[0].function.params()[i]; }
  [[nodiscard]] bool is_buffer(std::size_t i) const { return static_cast<bool>(param(i).buffer); }

  /// Numbers come in the widest type of their kind, so that one that does not fit is seen.
  [[nodiscard]] const char* c_type(std::size_t i) const {
    const DataType dtype = param(i).var->dtype;
    if (!is_buffer(i)) return dtype.is_float() ? "double" : dtype == dtype_of<std::uint64_t> ? "uint64_t" : "int64_t";
    const bool written = ranges::any_of(programs_, [&](const Program& program) { return program.params[i].written; });
    return written ? "tirpp_output" : "tirpp_input";
  }

  /// The author's names stand only in comments, where no keyword or macro can meet them.
  [[nodiscard]] std::string prototype(bool named) const {
    return concat(
        "const char* ", name_, "(\n    ",
        named ? "int device, struct CUstream_st* stream" : "int /* device */, struct CUstream_st* /* stream */",
        each([&](std::size_t i) {
          return concat(",\n    ", c_type(i), named ? concat(" p", i) : "", " /* ", sanitize(param(i).name()), ": ",
                        outline(programs_[0], i, true), " */");
        }),
        ')');
  }

  [[nodiscard]] std::string opening(std::size_t most_kernels) const {
    std::string text =
        concat(notice, "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#include \"", name_, ".h\"\n\n");
    for (const char* header : {"dlfcn", "math", "pthread", "stdarg", "stdio", "stdlib", "string", "sys/uio", "unistd"})
      text += concat("#include <", header, ".h>\n");
    text +=
        "\n#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__\n"
        "#error \"the checks of the arguments need exact floats: compile this file with -fno-fast-math\"\n#endif\n";
    text += "\n/* No kernel needs all that follows. */\n";
    for (const char* warning : {"unused-function", "unused-variable", "unused-but-set-variable", "unused-parameter",
                                "overlength-strings", "tautological-compare"})
      text += concat("#pragma GCC diagnostic ignored \"-W", warning, "\"\n");
    text += concat("\nstatic const char tirpp_kernel[] = ", c_string(programs_[0].function.name()),
                   ";\nstatic const char tirpp_compiler[] = ", c_string(cuda::NvrtcRelease::get().name()),
                   ";\nstatic const char tirpp_targets[] = ",
                   c_string(join(programs_, [](const Program& program) { return program.target.name(); })),
                   ";\nenum { tirpp_most_kernels = ", most_kernels, ", tirpp_max_rank = ", max_rank,
                   " };\n\nstatic const char* tirpp_scalar_name(int type) {\n");
    for (const DataType dtype : scalar_types)
      text += concat("  if (type == ", type_constant(dtype), ") return ", c_string(dtype.name()), ";\n");
    return text + "  return NULL;\n}\n";
  }

  [[nodiscard]] std::string entry(const std::string& binaries) const {
    std::string text = concat('\n', prototype(true), " {\n  static const tirpp_binary binaries[] = {\n", binaries,
                              "  };\n  tirpp_message[0] = 0;\n  tirpp_place = ", place(programs_[0].function.span()),
                              ";\n  const tirpp_gpu* gpu = tirpp_open(device, binaries, ", programs_.size(),
                              ");\n  if (gpu == NULL) return tirpp_message;\n  const int pushed = tirpp_enter(gpu);\n");
    text += each([&](std::size_t i) {
      if (!is_buffer(i)) return std::string();
      std::string fields;
      for (const char* field : {"data", "type", "rank", "shape", "strides"}) fields += concat(", p", i, '.', field);
      return concat("  tirpp_array a", i, ";\n  tirpp_describe(&a", i, ", ", c_string(param(i).name()), fields,
                    ");\n  tirpp_check_device(gpu, stream, &a", i, ");\n");
    });
    const std::string arguments = each([&](std::size_t i) { return concat(is_buffer(i) ? ", &a" : ", p", i); });
    for (std::size_t t = 0; t < programs_.size(); ++t) {
      text += concat("  if (!tirpp_message[0] && gpu->binary == &binaries[", t, "]) tirpp_run_",
                     programs_[t].target.name(), "(gpu, stream", arguments, ");\n");
    }
    return text + "  tirpp_leave(pushed);\n  return tirpp_message[0] ? tirpp_message : NULL;\n}\n";
  }

  std::string name_;
  const ExportOptions& options_;
  Vector<Program> programs_;  // By rising target.
  Vector<Binary> binaries_;
};

}  // namespace detail::exported

TIRPP_INLINE void export_kernel(const ir::Source& kernel, std::string_view name, const ExportOptions& options,
                                Span span) {
  const detail::exported::Exporter exporter(kernel, name, options, span);
  const std::array texts{std::pair(".c", exporter.source()), std::pair(".h", exporter.header())};
  for (const auto& [ending, text] : texts)
    detail::TextFile(std::filesystem::path(options.folder) / (exporter.name() + ending), span).replace([&] {
      return text;
    });
}

}  // namespace tirpp
