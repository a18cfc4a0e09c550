// A program's list of checks, printed as C. A check that fails leaves its message, and returns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/detail/export/code.hpp"
#include "tirpp/detail/lower/launch_checks.hpp"

namespace tirpp::detail::exported {

/// "file:line" as a C string, which is empty if it is not known.
inline std::string place(Span span) { return c_string(span.known() ? concat(span) : ""); }

/// A C function for each operation of the checks' arithmetic.
inline std::string arithmetic_text() {
#define TIRPP_FUNCTION(name, value) \
  "static int64_t tirpp_" #name "(int64_t a, int64_t b, int64_t c) { return " #value "; }\n"
  return "\n" TIRPP_CHECK_ARITHMETIC(TIRPP_FUNCTION);
#undef TIRPP_FUNCTION
}

/// The arguments are `p0`, `p1` and so on: numbers, and pointers to `tirpp_array`s.
class CheckCode : protected HostCode {
 protected:
  explicit CheckCode(const Program& program) : HostCode(program), list(checks::list_of(program)), program_(program) {
    for (const std::int64_t number : list.numbers)
      slots.push_back(number >= 0 ? concat(number) : concat("(int64_t)", static_cast<Bits>(number), "ULL"));
  }

  void print_checks() {
    for (std::size_t i = 0; i < list.arguments.size(); ++i) {
      if (list.ranks[i] >= 0) name_facts(i);
    }
    for (const auto& [address, bytes, result] : list.residues)
      slots[result] = concat('(', slots[address], " & ", bytes - 1, ')');
    // The scalars are the first variables.
    std::size_t k = 0;
    for (std::size_t i = 0; i < list.arguments.size(); ++i) {
      if (list.ranks[i] >= 0) continue;
      const checks::ScalarSlots scalar{list.arguments[i]};
      slots[scalar.value()] = concat("(int64_t)v", k, ".bits");
      slots[scalar.fits()] = concat('v', k, ".fits");
      define(k++, concat('p', i));
    }
    for (; k < list.variables.size(); ++k) define(k, slots[list.variables[k]]);
    for (const checks::Step& step : list.steps) print(step);
    blame({});
  }

  const checks::List list;
  std::vector<std::string> slots;  ///< Each as a C expression.

 private:
  using Op = checks::Op;

  void blame(Span span) { line("tirpp_place = ", place(span.known() ? span : program_.function.span()), ';'); }

  void print(const checks::Step& step) {
    const std::string result = slots[step.result] = concat('n', step.result);
    if (step.guard == checks::always) {
      line("const int64_t ", result, " = ", perform(step), ';');
    } else {
      line("int64_t ", result, " = 0;");
      block(concat("if (", slots[step.guard], " != 0)"), [&] { line(result, " = ", perform(step), ';'); });
    }
    if (step.refusal >= 0) block(concat("if (", result, " != 0)"), [&] { refuse(step); });
  }

  /// Adds the statements that the step needs, and gives its result.
  std::string perform(const checks::Step& step) {
    const auto call = [&](const char* function) {
      return concat("tirpp_", function, '(', slots[step.a], ", ", slots[step.b], ", ", slots[step.c], ')');
    };
    switch (step.op) {
      case Op::evaluate: blame(list.expressions[step.a]->span); return "(int64_t)" + value(list.expressions[step.a]);
      case Op::overlap: return concat("tirpp_overlap(p", step.a, ", p", step.b, ')');
      case Op::shared_limit: return "gpu->shared_limit";
      case Op::static_shared: return concat("gpu->static_shared_bytes[", step.a, ']');
#define TIRPP_CASE(name, value) \
  case Op::name: return call(#name);
        TIRPP_CHECK_ARITHMETIC(TIRPP_CASE)
#undef TIRPP_CASE
    }
    return {};
  }

  void define(std::size_t position, const std::string& given) {
    const DataType dtype = program_.variables[position]->dtype;
    const std::string start = concat("tirpp_scalar v", position, " = tirpp_take_");
    if (!dtype.is_float()) return line(start, "int(", given, ", ", type_constant(dtype), ");");
    const FloatFormat format = dtype.bits() == 64 ? f32_format : format_of(dtype);
    line(start, "float(", given, ", ", type_constant(dtype), ", ", format.mantissa_bits, ", ", format.largest(), ");");
  }

  void name_facts(std::size_t i) {
    const checks::TensorSlots tensor{list.arguments[i]};
    const std::string array = concat('p', i);
    slots[tensor.type()] = array + "->type";
    slots[tensor.rank()] = array + "->rank";
    slots[tensor.address()] = concat("(int64_t)", array, "->address");
    slots[tensor.bytes()] = array + "->bytes";
    slots[tensor.writable()] = "1";  // The prototype sees to it.
    slots[tensor.compact()] = concat("tirpp_is_compact(", array, ')');
    slots[tensor.distinct()] = concat("tirpp_is_distinct(", array, ')');
    for (int d = 0; d < list.ranks[i]; ++d) {
      const std::string matters = concat("tirpp_matters(", array, ", ", d, ')');
      slots[tensor.extent(d)] = concat(array, "->shape[", d, ']');
      slots[tensor.stride_matters(d)] = matters;
      slots[tensor.stride(d)] = concat('(', matters, " ? ", array, "->strides[", d, "] : 0)");
      slots[tensor.stride_bytes(d)] = concat('(', slots[tensor.stride(d)], " * ", array, "->element)");
    }
  }

  static std::string show_number(DataType dtype, const std::string& number) {
    return concat(dtype.is_float() ? "tirpp_show_float(" : "tirpp_show_int(", number, ").text");
  }

  std::string show(const checks::Field& field, const checks::Step& step) {
    using Kind = checks::Field::Kind;
    const std::vector<ir::Param>& params = program_.function.params();
    const int i = field.index;
    switch (field.kind) {
      case Kind::number: return show_number(dtype_of<int>, slots[i]);
      case Kind::expression: return show_number(list.expressions[i]->dtype, value(list.expressions[i]));
      case Kind::scalar: return show_number(params[i].var->dtype, concat('p', i));
      case Kind::type: return concat("tirpp_show_type(p", i, "->type).text");
      case Kind::shape: return concat("tirpp_show_list(p", i, "->shape, p", i, "->rank).text");
      case Kind::strides: return concat("tirpp_show_list(p", i, "->strides, p", i, "->rank).text");
      case Kind::result: return show_number(dtype_of<int>, slots[step.result]);
      case Kind::other: return c_string(params[step.b].name());
      case Kind::device: break;
    }
    return "tirpp_show_device(gpu->ordinal).text";
  }

  /// The author's text is never a part of the format.
  void refuse(const checks::Step& step) {
    const checks::Refusal& refusal = list.refusals[step.refusal];
    const bool own_words = !refusal.exported.text.empty();
    const checks::Message& message = own_words ? refusal.exported : refusal.message;
    std::string format;
    std::string values;
    std::size_t done = 0;
    for (const checks::Field& field : message.fields) {
      format += "%s%s";
      values += concat(c_string(message.text.substr(done, field.position - done)), ", ", show(field, step), ", ");
      done = field.position;
    }
    const std::string advice = own_words || refusal.advice.empty() ? "" : concat("; ", refusal.advice);
    blame(refusal.span);
    line("tirpp_fail(\"", format, "%s\", ", values, c_string(message.text.substr(done) + advice), ");");
    line("return;");
  }

  const Program& program_;
};

}  // namespace tirpp::detail::exported
