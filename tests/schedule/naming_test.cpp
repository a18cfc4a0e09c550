// Naming a value, with `auto` or with `tp::let`, changes no result, no refusal and no parallelism.
#include <functional>
#include <string>
#include <vector>

#include "schedule/random_programs.hpp"
#include "tirpp/detail/lower/lower.hpp"

namespace {

using namespace test;
using tp::Schedule;
using Value = tp::Expr<Word>;
using Matrix = tp::BufferOf<Word, 2>;
using Line = tp::BufferOf<Word, 1>;

enum class Spelling : std::uint8_t { written_out, with_auto, with_let };

/// Draws one program, in one of its spellings. `K` is never written, and `Z` only by some of the nests.
class Speller {
 public:
  Speller(std::uint64_t seed, Spelling spelling) : dice_(seed), spelling_(spelling) {}

  void trace(bool has_blocks) {
    const auto rows = named([this] { return m_ - 0; });
    const auto scale = named([this] { return K_(1) * 3U + K_(2); });
    const auto is_on = named([this] { return m_ > 2; });
    if (dice_(4) == 0) tp::if_(!is_on(), [] { tp::return_(); });
    const auto nests = [&] {
      for (int count = 2 + dice_(2); count > 0; --count) {
        // A load of what earlier nests write means the same at each use, if this nest leaves it alone.
        const Recipe<Word> factor = dice_(3) == 0 ? named([this] { return Z_(0) + 1U; }) : scale;
        has_blocks ? blocks(rows, factor, scale) : threads(rows, factor, scale);
      }
    };
    dice_(4) == 0 ? void(tp::if_(is_on(), nests)) : nests();
  }

 private:
  template <class T>
  using Recipe = std::function<tp::Expr<T>()>;

  template <class Make, class T = tp::value_t<std::invoke_result_t<Make>>>
  Recipe<T> named(Make make) const {
    if (spelling_ == Spelling::written_out) return make;
    const tp::Expr<T> value = spelling_ == Spelling::with_let ? tp::let(make()) : tp::Expr<T>(make());
    return [value] { return value; };
  }

  void threads(const Recipe<int>& rows, const Recipe<Word>& factor, const Recipe<Word>& scale) {
    const int form = dice_(3);
    for (auto i : tp::thread_binding(rows(), dice_.among({"threadIdx.x", "blockIdx.x"}))) {
      const auto mirror = named([&] { return m_ - 1 - i; });
      if (form == 0) tp::if_(mirror() == 1, [] { tp::return_(); });
      form == 1 ? Z_(i) = X_(mirror(), 0) + scale() : X_(i, 0) += Z_(mirror()) * factor();
    }
  }

  void blocks(const Recipe<int>& rows, const Recipe<Word>& factor, const Recipe<Word>& scale) {
    const std::string name = "T" + std::to_string(count_++);
    const int form = dice_(5);
    const Matrix T = form == 0 ? tp::alloc_buffer<Word>({m_, n_}, name) : X_;
    for (auto i : tp::serial(rows())) {
      const auto bias = named([&] { return A_(i, 0) + scale(); });
      for (auto j : tp::serial(n_)) {
        tp::block(name, [&] {
          const auto column = named([&] { return j + 0; });
          const Index vi = tp::axis::spatial(m_, i);
          const Index vj = form > 2 ? tp::axis::reduce(n_, column()) : tp::axis::spatial(n_, column());
          const auto slot = named([&] { return form % 2 == 0 && form > 0 ? tp::cast<int>(A_(vi, 0) % 2U) : vi; });
          const auto x = named([&] { return A_(vi, vj) * 5U; });
          if (form <= 2) return T(slot(), vj) = x() * x() + (form == 0 ? scale() : bias() * factor());
          tp::init([&] { Z_(slot()) = scale(); });
          const auto sum = named([&] { return Z_(slot()) + x() * bias(); });
          Z_(slot()) = sum();
        });
      }
    }
    if (form == 0)
      stage(name + "b", "SS", {m_, n_}, [&](const Axes& v) { X_(v[0], v[1]) += T(v[0], v[1]) + factor(); });
  }

  Dice dice_;
  Spelling spelling_;
  int count_ = 0;
  Index m_ = tp::size_var("m");
  Index n_ = tp::size_var("n");
  Line K_ = tp::arg_buffer<Word>({3}, "K");
  Matrix A_ = tp::arg_buffer<Word>({m_, n_}, "A");
  Matrix X_ = tp::arg_buffer<Word>({m_, n_}, "X");
  Line Z_ = tp::arg_buffer<Word>({m_}, "Z");
};

/// The extents of each launch that has threads.
std::string parallelism(const tp::ir::PrimFunc& function) {
  std::string text;
  for (const auto& launch : tp::detail::lower(function, {}, tp::detail::Pipeline::optimized).launches) {
    std::string own;
    for (const tp::ir::Expr& extent : launch.extents) own += extent ? tp::to_script(extent) + ';' : "";
    text += own.empty() ? "" : own + '\n';
  }
  return text;
}

/// Which of some steps on each block are taken.
std::string verdicts(const tp::ir::PrimFunc& function) {
  using Step = std::function<void(Schedule&, const tp::BlockHandle&)>;
  const std::vector<Step> steps{
      [](auto& s, auto& block) { s.compute_inline(block); },
      [](auto& s, auto& block) { s.reverse_compute_inline(block); },
      [](auto& s, auto& block) { s.fuse(s.get_loops(block)); },
      [](auto& s, auto& block) { s.reorder({s.get_loops(block)[1], s.get_loops(block)[0]}); },
      [](auto& s, auto& block) { s.bind(s.get_loops(block)[0], "blockIdx.x"); },
      [](auto& s, auto& block) { s.bind(s.get_loops(block)[1], "threadIdx.x"); },
      [](auto& s, auto& block) { s.rfactor(s.get_loops(block)[1], 0); },
      [](auto& s, auto& block) { s.decompose_reduction(block, s.get_loops(block)[1]); },
  };
  const Schedule start(function);
  std::string text;
  for (const tp::BlockHandle& block : start.get_blocks()) {
    for (const Step& step : steps) {
      try {
        Schedule s = start;
        step(s, block);
        text += 'y';
      } catch (const tp::ScheduleError&) {
        text += 'n';
      }
    }
    text += ' ';
  }
  return text;
}

Words mirrored(const std::function<void(const Line& A, const Line& T, const Line& Y)>& body, int launches) {
  const tp::ir::PrimFunc function = tp::kernel("f(A, T, Y)", [&](Out<64> A, Out<64> T, Out<64> Y) { body(A, T, Y); });
  const std::string script = lowered(function);
  CHECK(count_of(script, "device_entry") == launches);
  const Words result = outputs(function, {}, &device())[2];
  CHECK(outputs(function)[2] == result);
  return {result.front(), result.back()};
}

}  // namespace

DEVICE_TEST("a value may be written out, or named with auto or with let") {
  for (std::uint64_t seed = 0; seed < (device().is_simulator() ? 60U : 8U); ++seed) {
    const auto spelt = [&](Spelling spelling) -> tp::ir::PrimFunc {
      return tp::kernel("spelt", [&] { Speller(seed, spelling).trace(seed % 3 != 0); });
    };
    const tp::ir::PrimFunc plain = spelt(Spelling::written_out);
    const Sizes sizes{{"m", seed % 5 == 0 ? 2 : 40}, {"n", 3}};
    const std::vector<Words> expected = outputs(plain, sizes, nullptr, true);
    for (const Spelling spelling : {Spelling::with_auto, Spelling::with_let}) {
      const tp::ir::PrimFunc function = spelt(spelling);
      INFO("seed ", seed, '\n', tp::to_script(function));
      (void)lowered(function);
      CHECK(outputs(function, sizes, nullptr, true) == expected);
      CHECK(outputs(function, sizes, &device(), true) == expected);
      CHECK(parallelism(function) == parallelism(plain));
      CHECK(verdicts(function) == verdicts(plain));
    }
  }
}

DEVICE_TEST("a named load keeps its value, though the nests that use it overwrite its element") {
  for (const char* tag : {"threadIdx.x", "blockIdx.x"}) {
    const auto body = [&](const Line& A, const Line& T, const Line& Y) {
      const auto first = A(0);
      for (auto i : tp::thread_binding(64, tag)) A(i) = T(i) * 10U + first;
      for (auto i : tp::thread_binding(64, tag)) Y(i) = A(63 - i) + first;
    };
    CHECK(mirrored(body, 3) == Words{642, 12});
  }
  const auto blocks = [](const Line& A, const Line& T, const Line& Y) {
    const auto total = tp::reduce(std::plus{}, 0U, {64}, [&](auto k) { return T(k); });
    const auto first = A(0);
    stage("A", "S", {64}, [&](const Axes& v) { A(v[0]) = T(v[0]) * 10U + first; });
    stage("Y", "S", {64}, [&](const Axes& v) { Y(v[0]) = A(63 - v[0]) + first + total; });
  };
  CHECK(mirrored(blocks, 3) == Words{642 + 2080, 12 + 2080});
}

DEVICE_TEST("a thread that returns from one nest is back for the next") {
  const auto body = [](const Line& A, const Line& T, const Line& Y) {
    for (auto i : tp::thread_binding(64, "threadIdx.x")) {
      tp::if_(i == 0, [] { tp::return_(); });
      T(i) = A(i) * 10U;
    }
    for (auto i : tp::thread_binding(64, "threadIdx.x")) Y(i) = T(63 - i);
  };
  CHECK(mirrored(body, 2) == Words{640, 1});
}

DEVICE_TEST("nests that must be one launch get barriers, or are refused") {
  const auto sharing = [](bool returns) {
    return [=](const Line& A, const Line& T, const Line& Y) {
      const auto scale = tp::local(A(1));
      for (auto i : tp::thread_binding(64, "threadIdx.x")) {
        if (returns) tp::if_(i == 0, [] { tp::return_(); });
        T(i) = A(i) * scale;
      }
      for (auto i : tp::thread_binding(64, "threadIdx.x")) Y(i) = T(63 - i) + scale;
    };
  };
  CHECK(mirrored(sharing(false), 1) == Words{130, 4});
  check_throws<tp::CompileError>({"naming_test.cpp", "threads return"}, [&] { mirrored(sharing(true), 1); });
  const auto rounds = [](const Line& /*A*/, const Line& T, const Line& Y) {
    for ([[maybe_unused]] auto round : tp::serial(2)) {
      for (auto i : tp::thread_binding(64, "threadIdx.x")) T(i) = Y(63 - i) * 2U;
      for (auto i : tp::thread_binding(64, "threadIdx.x")) Y(i) = T(63 - i) + 1U;
    }
  };
  CHECK(mirrored(rounds, 1) == Words{7, 259});
}

DEVICE_TEST("nests get their barriers in any loop or branch that all threads take alike") {
  const auto twice = [](int form) {
    return [=](const Line& /*A*/, const Line& T, const Line& Y) {
      auto done = tp::local(0);
      const auto round = [&] {
        for (auto i : tp::thread_binding(64, "threadIdx.x")) T(i) = Y(63 - i) * 2U;
        for (auto i : tp::thread_binding(64, "threadIdx.x")) {
          Y(i) = T(63 - i) + 1U;
          if (form == 5) done += i % 2;
        }
        done += 1;
      };
      if (form == 0 || form == 5) tp::while_([&] { return done < 2; }, round);
      if (form == 1) tp::while_([&] { return Y(63) < 200U; }, round);
      if (form == 2) tp::attr("note", 1, [&] { round(), round(); });
      if (form != 3 && form != 4) return;
      for ([[maybe_unused]] auto each : tp::serial(5)) {
        form == 3 ? round() : void(tp::if_(Y(63) < 200U, round));
        if (form == 3) tp::if_(done == 2, [] { tp::break_(); });
      }
    };
  };
  for (int form = 0; form < 5; ++form) CHECK_MESSAGE((mirrored(twice(form), 1) == Words{7, 259}), form);
  check_throws<tp::CompileError>({"naming_test.cpp", "might not all reach"}, [&] { mirrored(twice(5), 1); });
}

DEVICE_TEST("a load that nothing overwrites may be named above explicit launches") {
  const auto body = [](const Line& A, const Line& T, const Line& Y) {
    const auto scale = A(1);
    tp::device_entry([&] { T(tp::cta_id(64)) *= scale; });
    tp::device_entry([&] { Y(tp::cta_id(64)) = T(63 - tp::cta_id()) + scale; });
  };
  CHECK(mirrored(body, 2) == Words{130, 4});
}
