// PTX text to Syntax.
#include "lexer.hpp"
#include "syntax.hpp"

namespace ptxrun {
namespace {

class Parser : Lexer {
 public:
  explicit Parser(Syntax& out) : Lexer(out.source.c_str()), out_(out) {}

  void module() {
    if (token != ".version") error("PTX must start with .version");
    while (kind != End) {
      if (accept(".version")) {
        out_.version = std::lround(std::atof(std::string(next()).c_str()) * 10);
      } else if (accept(".target")) {
        target();
      } else if (accept(".address_size")) {
        if (integer() != 64) error("only .address_size 64 is supported");
      } else if (!debug_directive()) {
        bool external = token == ".extern";
        if (external || token == ".visible" || token == ".weak" || token == ".common") next();
        if (token == ".entry" || token == ".func")
          function();
        else
          declare(nullptr, 0, external);
      }
    }
    if (out_.target == 0) error("missing .target");
  }

 private:
  Syntax& out_;
  SourcePosition position_, inlined_at_;
  std::map<std::array<u64, 3>, SourcePosition> outermost_;  // .loc position -> where it was finally inlined

  [[noreturn]] void error(const std::string& why) {
    fail(CUDA_ERROR_INVALID_PTX, "PTX line %u, at '%s': %s", line, std::string(token).c_str(), why.c_str());
  }
  bool accept(Text t) { return token == t && (next(), true); }
  void expect(Text t) {
    if (!accept(t)) error("expected '" + std::string(t) + "'");
  }
  Text word() {
    if (kind != Word) error("expected a name");
    return next();
  }
  void skip_past(Text t) {
    while (!accept(t)) kind == End ? expect(t) : void(next());
  }
  void skip_line(u32 which) {
    while (kind != End && line == which) next();
  }

  void target() {
    do {
      Text name = word();
      if (name.starts_with("sm_")) {
        out_.target = std::atoi(name.data() + 3);
        out_.arch_specific = !is_digit(name.back());
      } else if (name != "debug" && name != "texmode_independent" && name != "texmode_unified") {
        error("unknown .target " + std::string(name));
      }
    } while (accept(","));
  }

  bool debug_directive() {
    u32 start = line;
    if (accept(".file")) {
      u32 index = integer();
      if (kind != String || token.size() < 2) error("expected a file name");
      out_.files[index] = token.substr(1, token.size() - 2);
      skip_line(start);
    } else if (accept(".loc")) {
      std::array<u64, 3> here{integer(), integer(), integer()};
      position_ = {u32(here[0]), u32(here[1])};
      inlined_at_ = {};
      while (kind != End && line == start) {
        if (next() != "inlined_at") continue;
        std::array<u64, 3> caller{integer(), integer(), integer()};
        inlined_at_ =
            outermost_[caller].line != 0 ? outermost_[caller] : SourcePosition{u32(caller[0]), u32(caller[1])};
      }
      outermost_[here] = inlined_at_;
    } else if (accept(".section")) {
      skip_past("}");
    } else if (accept(".pragma")) {
      skip_past(";");
    } else {
      return false;
    }
    return true;
  }

  // ---- Literals and operands ----

  Expr literal() {
    if (kind != Number) error("expected a number");
    const char* text = token.data();
    char prefix = token.size() > 1 && text[0] == '0' ? text[1] | 32 : 0;
    char* end;
    Expr e;
    if (prefix == 'f' || prefix == 'd') {
      e.kind = prefix == 'f' ? Expr::Float32 : Expr::Float64;
      e.value = std::strtoull(text + 2, &end, 16);
    } else if (prefix != 'x' && token.find_first_of(".eE") != Text::npos) {
      e.kind = Expr::Float64;
      e.value = std::bit_cast<u64>(std::strtod(text, &end));
    } else {
      e.value = prefix == 'b' ? std::strtoull(text + 2, &end, 2) : std::strtoull(text, &end, 0);
      end += int(*end == 'U');
    }
    if (end != token.end()) error("malformed number");
    next();
    return e;
  }
  u64 integer() { return literal().value; }

  Expr unary() {
    if (accept("+")) return unary();
    if (token == "-" || token == "~" || token == "!") {
      char op = next()[0];
      Expr e = unary();
      if (e.kind == Expr::Name && op == '!')
        e.negated = true;
      else if (e.kind == Expr::Int)
        e.value = op == '-' ? -e.value : op == '~' ? ~e.value : u64(e.value == 0);
      else if (e.kind != Expr::Name && op == '-')
        e.value ^= u64(1) << (e.kind == Expr::Float32 ? 31 : 63);
      else
        error("bad operand of a unary operator");
      return e;
    }
    if (accept("(")) {
      Expr e = expression();
      expect(")");
      return e;
    }
    if (kind == Number) return literal();
    Expr e;
    if (accept("WARP_SZ")) return e.value = 32, e;
    e.kind = Expr::Name;
    e.name = word();
    return e.name == "generic" && token == "(" ? unary() : e;  // global addresses are generic already
  }

  int precedence() const {
    if (kind != Punctuation) return 0;
    return token == "*" || token == "/"     ? 6
           : token == "+" || token == "-"   ? 5
           : token == "<<" || token == ">>" ? 4
           : token == "&"                   ? 3
           : token == "^"                   ? 2
           : token == "|"                   ? 1
                                            : 0;
  }

  // A constant expression, name + constant, or name|name.
  Expr expression(int above = 0) {
    Expr left = unary();
    while (precedence() > above) {
      int level = precedence();
      char op = next()[0];
      Expr right = expression(level);
      if (op == '|' && left.kind == Expr::Name && right.kind == Expr::Name)
        return {Expr::Pair, false, {}, 0, {left, right}};
      bool offset = left.kind == Expr::Name && level == 5;
      if (right.kind != Expr::Int || (left.kind != Expr::Int && !offset)) error("not a constant expression");
      u64 a = left.value, b = right.value;
      if (op == '/' && b == 0) error("division by zero");
      left.value = op == '*'   ? a * b
                   : op == '/' ? u64(s64(a) / s64(b))
                   : op == '+' ? a + b
                   : op == '-' ? a - b
                   : op == '<' ? a << (b & 63)
                   : op == '>' ? u64(s64(a) >> (b & 63))
                   : op == '&' ? a & b
                   : op == '^' ? a ^ b
                               : a | b;
    }
    return left;
  }

  Expr operand(bool in_call) {
    Expr e;
    Text close;
    if (accept("{"))
      e.kind = Expr::Vector, close = "}";
    else if (accept("["))
      e.kind = Expr::Memory, close = "]";
    else if (in_call && accept("("))
      e.kind = Expr::List, close = ")";
    else
      return expression();
    if (token != close) do
        e.items.push_back(operand(false));
      while (accept(","));
    expect(close);
    return e;
  }

  // ---- Declarations ----

  Variable variable_head() {
    Variable v;
    if (accept(".global"))
      v.space = Space::Global;
    else if (accept(".const"))
      v.space = Space::Const;
    else if (accept(".shared"))
      v.space = Space::Shared;
    else if (accept(".local"))
      v.space = Space::Local;
    else if (accept(".param"))
      v.space = Space::Param;
    else
      error("unknown or unsupported directive");
    u32 width = 1;
    while (kind == Directive) {
      if (accept(".align")) {
        v.align = integer();
        if (!std::has_single_bit(v.align)) error("alignment is not a power of two");
      } else if (accept(".ptr")) {  // describes the pointee, not the parameter
        while (kind == Directive)
          if (next() == ".align") integer();
      } else if (accept(".attribute")) {
        expect("("), expect(".managed"), expect(")");
        v.managed = true;
      } else if (token == ".v2" || token == ".v4") {
        width = next()[2] - '0';
      } else {
        v.type = type_named(token.substr(1));
        if (bytes_of(v.type) == 0) error("unknown or unsupported type");
        next();
      }
    }
    if (v.type == NoType) error("expected a type");
    v.bytes = bytes_of(v.type) * width;
    v.align = std::max<u32>(v.align, v.bytes);
    return v;
  }

  void initializer(Variable& v) {
    if (accept("{")) {
      do initializer(v);
      while (accept(","));
      return expect("}");
    }
    Expr e = expression();
    if (e.kind == Expr::Int && token == "(")
      v.initializers.push_back({unary(), std::countr_zero(e.value) & 63});
    else
      v.initializers.push_back({e});
  }

  const Variable* variable(const Variable& head, Function* f, u32 scope) {
    Variable& v = out_.variables.emplace_back(head);
    v.name = word();
    while (accept("[")) {
      v.bytes *= token == "]" ? 0 : expression().value;
      expect("]");
    }
    if (accept("=")) initializer(v);
    v.bytes = std::max<u64>(v.bytes, v.initializers.size() * bytes_of(v.type));
    if (v.space == Space::Local || v.space == Space::Param) {
      if (f == nullptr) error(".local and .param variables must be inside a function");
      u32& used = v.kernel_parameter ? f->parameter_bytes : f->frame_bytes;
      v.offset = round_up(used, v.align);
      used = v.offset + v.bytes;
      f->frame_align = std::max(f->frame_align, v.align);
      if (v.space == Space::Local) f->local_bytes += v.bytes;
    }
    return (f != nullptr ? f->scopes[scope].variables : out_.globals)[v.name] = &v;
  }

  void declare(Function* f, u32 scope, bool external) {
    Variable head = variable_head();
    head.external = external;
    do variable(head, f, scope);
    while (accept(","));
    expect(";");
  }

  void registers(Scope& scope) {
    Type type = kind == Directive ? type_named(token.substr(1)) : NoType;
    if (type == NoType) error("unknown or unsupported register type");
    next();
    do {
      Text name = word();
      u32 count = 0;
      if (accept("<")) count = integer(), expect(">");
      if (!scope.registers.insert({name, {type, count}}).second)
        error("register " + std::string(name) + " is declared twice");
    } while (accept(","));
    expect(";");
  }

  // ---- Functions ----

  void parameter_list(Function& f, std::vector<const Variable*>& list) {
    if (!accept("(") || accept(")")) return;
    do {
      Variable head = variable_head();
      head.kernel_parameter = f.entry;
      list.push_back(variable(head, &f, 0));
    } while (accept(","));
    expect(")");
  }

  Dim3 dimensions() {
    Dim3 d{u32(integer()), 1, 1};
    if (accept(",")) d.y = integer();
    if (accept(",")) d.z = integer();
    return d;
  }

  void function() {
    Function f;
    f.entry = next() == ".entry";
    f.scopes.emplace_back();
    if (!f.entry) parameter_list(f, f.results);
    f.name = word();
    parameter_list(f, f.parameters);
    while (kind == Directive) {
      if (accept(".maxntid"))
        f.max_threads = dimensions();
      else if (accept(".reqntid"))
        f.required_threads = dimensions();
      else if (accept(".reqnctapercluster"))
        f.required_cluster = dimensions();
      else if (accept(".maxclusterrank"))
        f.max_cluster_rank = integer();
      else if (accept(".explicitcluster"))
        f.explicit_cluster = true;
      else if (accept(".minnctapersm") || accept(".maxnreg") || accept(".maxnctapersm"))
        integer();
      else if (!accept(".noreturn") && !debug_directive())
        error("unknown or unsupported directive");
    }
    if (!accept(";")) {
      f.defined = true;
      position_ = inlined_at_ = {};
      expect("{");
      block(f, 0);
      Statement& end = f.body.emplace_back();  // running off the end returns
      end.opcode = end.text = "ret";
      end.line = line;
    }
    auto [known, is_new] = out_.function_index.insert({f.name, out_.functions.size()});
    if (is_new) out_.functions.emplace_back();
    Function& slot = out_.functions[known->second];
    if (slot.defined && f.defined) error("function " + std::string(f.name) + " is defined twice");
    if (!slot.defined) slot = std::move(f);
  }

  void block(Function& f, u32 scope) {
    while (!accept("}")) {
      if (accept("{")) {
        f.scopes.emplace_back().parent = scope;
        block(f, f.scopes.size() - 1);
      } else if (accept(".reg")) {
        registers(f.scopes[scope]);
      } else if (kind != Directive) {
        if (!accept(";")) statement(f, scope);
      } else if (!debug_directive()) {
        declare(&f, scope, false);
      }
    }
  }

  void label(Function& f, Scope& scope, Text name) {
    if (accept(".branchtargets")) {
      do scope.branch_targets[name].push_back(word());
      while (accept(","));
      expect(";");
    } else if (accept(".callprototype") || accept(".calltargets")) {
      skip_past(";");
    } else if (!scope.labels.insert({name, f.body.size()}).second) {
      error("label " + std::string(name) + " is defined twice");
    }
  }

  void statement(Function& f, u32 scope) {
    Statement s;
    const char* start = token.data();
    s.line = line;
    if (accept("@")) s.guard = unary();
    s.opcode = word();
    if (accept(":")) return label(f, f.scopes[scope], s.opcode);
    if (token != ";") do
        s.operands.push_back(operand(s.opcode.starts_with("call")));
      while (accept(","));
    s.text = Text(start, token.data() - start);
    expect(";");
    s.scope = scope;
    s.position = position_;
    s.inlined_at = inlined_at_;
    f.body.push_back(std::move(s));
  }
};

}  // namespace

std::shared_ptr<const Syntax> parse(std::string source) {
  auto syntax = std::make_shared<Syntax>();
  syntax->source = std::move(source);
  Parser(*syntax).module();
  return syntax;
}

std::string describe(const Syntax& syntax, const Statement& s) {
  std::string text;
  for (char c : s.text)
    if (c > ' ' || (!text.empty() && text.back() != ' ')) text += std::max(c, ' ');
  if (text.size() > 160) text = text.substr(0, 100) + " ... " + text.substr(text.size() - 55);
  auto place = [&](SourcePosition p) {
    auto file = syntax.files.find(p.file);
    return format("%s:%u", file == syntax.files.end() ? "?" : std::string(file->second).c_str(), p.line);
  };
  std::string out = format("PTX line %u `%s`", s.line, text.c_str());
  if (s.position.line != 0) out += ", " + place(s.position);
  if (s.inlined_at.line != 0) out += " inlined at " + place(s.inlined_at);
  return out;
}

}  // namespace ptxrun
