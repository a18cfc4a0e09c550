// Tuning: which candidate wins, what is skipped, what the tensors hold afterwards, and the file of records.
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <future>
#include <string>
#include <vector>

#include "../../examples/reference.hpp"
#include "devices.hpp"
#include "process.hpp"
#include "tirpp/autotune.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"
#include "tirpp/detail/tuning/tuning_records.hpp"
#include "tirpp/kernels/rms_norm.hpp"
#include "tirpp/kernels/softmax.hpp"
#include "tirpp/kernels/sum.hpp"
#include "tirpp/kernels/transpose.hpp"

namespace {

using test::check_has;
using test::contains;
using tp::detail::concat;
using tp::detail::TuningKey;
using tp::detail::TuningRecords;

/// `y = 2 * x` and `count += 1`, in the manner that `way` names.
auto doubler(const std::string& way) {
  return tp::kernel("doubler(x, y, count)", [=](const tp::Buffer<const float, "n">& x, const tp::Buffer<float, "n">& y,
                                                const tp::Buffer<int, 1>& count) {
    const auto i = tp::thread_id(way == "untraceable" ? 4096 : 32);
    if (way == "uncompilable") tp::evaluate(tp::DeviceFunction<int(int)>("f", "not CUDA")(i));
    if (way == "greedy") tp::alloc_shared<float>({x.extent(0) * 4096}, "hoard")(i) = 0;
    if (way == "stray") y(i + 1'000'000'000) = 0;
    auto value = tp::local(x(i) * (way == "wrong" ? 2.001F : way == "NaN" ? std::nanf("") : 2.0F));
    if (way == "slow") {
      for (auto k : tp::serial(x.extent(0) * 1000)) value = tp::max(value, x((i + k) % 32) - 100);
    }
    tp::if_(way == "lazy" ? i > 0 : i >= 0, [&] { y(i) = value; });
    tp::if_(i == 0, [&] {
      tp::assert_(count(0) == 7, "the input was not restored");
      count(0) += 1;
    });
  });
}

struct Doubling {
  static std::vector<float> doubled() {
    std::vector<float> values = test::counting<float>(32);
    for (float& value : values) value *= 2;
    return values;
  }

  tp::Tuned<std::string> tune(const std::vector<std::string>& ways, const tp::TuneOptions& options = {}) {
    const auto reference = [&] {
      ++references;
      y.copy_from(doubled());
      count.copy_from({8});
    };
    return tp::autotune(doubler, ways, {x, y, count}, reference, options);
  }

  void check_untouched() const {
    CHECK(x.to_vector() == test::counting<float>(32));
    CHECK(y.to_vector() == doubled());
    CHECK(count.to_vector() == std::vector{7});
  }

  tp::Tensor<float> x{test::device(), {32}, test::counting<float>(32)};
  tp::Tensor<float> y{test::device(), {32}, doubled()};  // The right answer is there already.
  tp::Tensor<int> count{test::device(), {1}, {7}};
  int references = 0;
};

struct Tile {
  int side;
};
std::string to_string(Tile tile) { return concat("side=", tile.side); }

const TuningKey odd_key{"#odd | name\n", "Example GPU, sm_80, 108 SMs", "float, 7, float32[100] at +4", "1f"};

std::string best_in(const TuningRecords& records, const TuningKey& key) {
  return records.find(key).value_or(TuningRecords::Record{}).best;
}

void write_file(const std::string& path, const std::string& text) { std::ofstream(path) << text; }

std::string first_format() { return test::text_of(TIRPP_TESTS_FOLDER "/runtime/tuning_records_v1.txt"); }

}  // namespace

DEVICE_TEST("the fastest right candidate wins, the others say why not, and the tensors end as they began") {
  Doubling data;
  std::string log;
  const auto best = data.tune({"untraceable", "uncompilable", "greedy", "wrong", "NaN", "lazy", "slow", "fast"},
                              {.progress = [&](const std::string& line) { log += line + '\n'; }});
  const bool timed = !test::device().is_simulator();
  CHECK(best.config == (timed ? "fast" : "slow"));
  REQUIRE(best.trials.size() == 8);
  check_has(best.trials[0].skipped, {"autotune_test.cpp:", "4096"});
  check_has(best.trials[1].skipped, {timed ? "could not compile" : "twin"});
  check_has(best.trials[2].skipped, {"'hoard'", "shared memory"});
  check_has(best.trials[3].skipped, {"differs from the reference in 'y'", "31 of 32"});
  check_has(best.trials[4].skipped, {"32 of 32", "nan"});
  check_has(best.trials[5].skipped, {"1 of 32", "[0]"});
  for (std::size_t i = 0; i < 8; ++i) CHECK(best.trials[i].microseconds.has_value() == (timed && i >= 6));
  check_has(log, {"doubler: compiling 8 candidates", "4 of 8, wrong: skipped: it differs",
                  timed ? " us\ndoubler: the choice is fast\n" : "8 of 8, fast: right, and not timed"});
  data.check_untouched();
  best.run(data.x, data.y, data.count);
  CHECK(data.count.to_vector() == std::vector{8});
}

DEVICE_TEST("a search that can prove nothing is refused, and leaves the tensors as they were") {
  Doubling data;
  test::check_throws<tp::LaunchError>({"autotune_test.cpp:", "cannot tune doubler: every candidate is skipped",
                                       "\n  wrong: it differs", "\n  greedy: "},
                                      [&] { data.tune({"wrong", "greedy"}); });
  CHECK(data.tune({"wrong"}, {.tolerance = {.relative = 1e-3}}).config == "wrong");
  test::check_throws<tp::LaunchError>({"no candidates"}, [&] { data.tune({}); });
  const auto against = [&](const std::function<void()>& reference) {
    return [&, reference] { (void)tp::autotune(doubler, {"fast"}, {data.x, data.y, data.count}, reference); };
  };
  test::check_throws<tp::LaunchError>({"the reference changes no output"}, against([] {}));
  test::check_throws<tp::LaunchError>({"a NaN in 'y'[0]"},
                                      against([&] { data.y.copy_from(std::vector(32, std::nanf(""))); }));
  test::check_throws<std::range_error>({"its own"}, against([&] {
                                         data.x.copy_from(std::vector(32, 0.0F));
                                         throw std::range_error("its own");
                                       }));
  data.check_untouched();
}

DEVICE_TEST("a candidate that faults is skipped on the simulator, and is named on a GPU") {
  if (!test::is_alone("a candidate that faults")) return;
  Doubling data;
  if (test::device().is_simulator()) {
    check_has(data.tune({"stray", "fast"}).trials[0].skipped, {"autotune_test.cpp:", "'y'"});
    return data.check_untouched();
  }
  test::check_throws<tp::LaunchError>({"cannot tune doubler: the device failed under stray"},
                                      [&] { data.tune({"fast", "stray"}); });
}

TEST_CASE("a candidate is named by its value, its to_string or its place") {
  const tp::Tensor<int> out(tp::Device::simulator(), {1});
  const auto names = [&](const auto& candidates) {
    const auto make = [](const auto&) { return tp::kernel("one", [](const tp::Buffer<int, 1>& y) { y(0) = 1; }); };
    return tp::detail::join(tp::autotune(make, candidates, {out}, [&] { out.copy_from({1}); }).trials,
                            [](const tp::TuningTrial& trial) { return trial.name; });
  };
  CHECK(names(std::vector{64, 32, 32}) == "64, candidate 2: 32, candidate 3: 32");
  CHECK(names(std::array{std::pair{Tile{8}, true}}) == "side=8, true");
  CHECK(names(std::vector<tp::Tolerance>(2)) == "candidate 1, candidate 2");
}

DEVICE_TEST("the records answer for the same kernels, device and shape, and never hold the simulator's times") {
  const test::TemporaryFolder folder;
  const tp::TuneOptions options{.records = folder.path + "/new é/my records.txt"};
  Doubling data;
  data.tune({"wrong", "fast", "also right"}, options);
  if (test::device().is_simulator()) {
    CHECK(std::filesystem::is_empty(folder.path));
    return;
  }
  const std::string text = test::text_of(options.records);
  check_has(text, {"version 1\n", "\ndoubler | ", " SMs | float32[32], float32[32], int32[1] | ", " us\n"});
  // People may edit the choice.
  const std::size_t choice = text.rfind('|', text.rfind('|') - 1);
  for (const std::string way : {"also right", "fast"}) {
    write_file(options.records, concat(text.substr(0, choice), '|', way, "|1 us"));
    const auto again = data.tune({"wrong", "fast", "also right"}, options);
    CHECK((again.config == way && again.trials.empty() && data.references == 1));
  }
  // A choice that is no candidate, or that was not right, is refused, and stays there to be mended.
  for (const auto& [way, why] : {std::pair("fsat", "none of the candidates (wrong, fast, also right)"),
                                 std::pair("wrong", "it differs from the reference")}) {
    const std::string edited = concat(text.substr(0, choice), '|', way, "|1 us");
    write_file(options.records, edited);
    test::check_throws<tp::Error>({"line 3", options.records, way, why},
                                  [&] { data.tune({"wrong", "fast", "also right"}, options); });
    CHECK(test::text_of(options.records) == edited);
  }
  // The same names no longer stand for the kernels that were checked.
  const auto swapped = [](const std::string& way) { return doubler(way == "wrong" ? "fast" : "wrong"); };
  const auto reference = [&] { tp::compile(doubler("fast"), test::device())(data.x, data.y, data.count); };
  CHECK(
      tp::autotune(swapped, {"wrong", "fast", "also right"}, {data.x, data.y, data.count}, reference, options).config ==
      std::string("wrong"));
  data.x = tp::Tensor<float>(test::device(), {33}, test::counting<float>(33, -1)).view({32}, {}, 1);
  CHECK(data.tune({"wrong", "fast", "also right"}, options).trials.size() == 3);
  CHECK(std::ranges::count(test::text_of(options.records), '\n') == 5);
}

DEVICE_TEST("a record answers only for its own tolerance, and one that names none is checked") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const test::TemporaryFolder folder;
  const std::string path = folder.path + "/records.txt";
  Doubling data;
  const auto tune = [&](double relative) {
    return data.tune({"wrong", "slow"}, {.records = path, .tolerance = {.relative = relative}});
  };
  CHECK(tune(0.01).config == "wrong");
  std::string text = test::text_of(path);
  CHECK((tune(1e-6).config == "slow" && data.references == 2));
  CHECK((tune(0.01).config == "wrong" && tune(1e-6).config == "slow" && data.references == 2));

  const std::string_view tolerance = " relative=0.01 right=11";
  write_file(path, text.erase(text.find(tolerance), tolerance.size()));
  const auto checked = tune(0.01);
  CHECK((checked.config == "wrong" && checked.trials.empty() && data.references == 3));
  CHECK((tune(0.01).config == "wrong" && data.references == 3));
  const auto searched = tune(1e-6);
  CHECK((searched.config == "slow" && searched.trials.size() == 2));
  CHECK(test::text_of(path).starts_with(text));
  data.check_untouched();
}

TEST_CASE("records go through links whose targets do not exist yet, and replace only a regular file") {
  namespace fs = std::filesystem;
  const test::TemporaryFolder folder;
  const fs::path root = folder.path;
  fs::create_symlink("second", root / "first");
  fs::create_symlink("linked/team.txt", root / "second");
  fs::create_symlink("shared/new", root / "linked");
  TuningRecords(root / "first", {}).store(odd_key, "x", 1);
  CHECK((fs::is_symlink(root / "first") && fs::is_symlink(root / "second") && fs::is_symlink(root / "linked")));
  CHECK(TuningRecords(root / "shared/new/team.txt", {}).find(odd_key));

  fs::create_symlink("ring", root / "ring");
  REQUIRE(mkfifo((root / "pipe").c_str(), 0600) == 0);
  for (const char* name : {"ring", "pipe"})
    test::check_throws<tp::Error>({"cannot write", name},
                                  [&] { TuningRecords(root / name, {}).store(odd_key, "x", 1); });
  CHECK((fs::is_symlink(root / "ring") && fs::is_fifo(root / "pipe")));
}

TEST_CASE("the first format is read and extended, whatever an editor did to its blanks and line ends") {
  const test::TemporaryFolder folder;
  const std::string path = folder.path + "/records.txt";
  std::string edited = "\xEF\xBB\xBF\r\n";
  for (const char letter : first_format())
    edited += letter == '\n' ? " \r\n\r\n" : letter == '|' ? "\t|" : concat(letter);
  for (const std::string& text : {first_format(), edited, first_format() + first_format()}) {
    write_file(path, text);
    const TuningRecords records(path, {});
    CHECK(best_in(records, {"softmax", "Example GPU, sm_90, 132 SMs",
                            "float16[4096, 1000] strides [1024, 1], argument 1", "9c0f5d1e7b3a2468"}) ==
          "threads=64 loads=2 keep=registers");
    CHECK(best_in(records, odd_key) == " 100%");
    CHECK(!records.find({odd_key[0], "Example GPU, sm_90, 132 SMs", odd_key[2], odd_key[3]}));
    records.store({"a", "b", "c", "d"}, "old", 1);
    records.store({"a", "b", "c", "d"}, "new", 0.26);
    CHECK(test::text_of(path) == concat(text, "a | b | c | d | new | 0.3 us", text == edited ? "\r\n" : "\n"));
  }
  write_file(path, first_format());
  std::filesystem::create_symlink(path, folder.path + "/link");
  TuningRecords(folder.path + "/link", {}).store(odd_key, " 100%", 3);
  CHECK(test::text_of(path) == first_format());
  CHECK(std::filesystem::is_symlink(folder.path + "/link"));
}

TEST_CASE("a damaged or newer file is named, and left as it is") {
  const test::TemporaryFolder folder;
  const std::string path = folder.path + "/records.txt";
  const std::string good = first_format();
  Doubling data;
  for (const auto& [text, why] : std::vector<std::pair<std::string, std::string>>{
           {"tirpp tuning records, version 2\nanything", "have version 2, but this tirpp knows only version 1"},
           {"\nmy shopping list\n", "line 2: they must start with"},
           {"\xFF\xFEtirpp", "line 1"},
           {good.substr(0, good.size() - 4), "line 6: a record ends with a time"},
           {good + "<<<<<<< HEAD\n", "line 7: a record has 6 fields"},
           {good + "a | b | c | d | 5%x | 1 us", "line 7: a '%' must"}}) {
    write_file(path, text);
    test::check_throws<tp::Error>({path, why}, [&] { data.tune({"fast"}, {.records = path}); });
    CHECK_THROWS_AS(TuningRecords(path, {}).store(odd_key, "x", 1), tp::Error);
    CHECK(test::text_of(path) == text);
  }
  CHECK(data.references == 0);
  test::check_throws<tp::Error>({folder.path, "directory"}, [&] { data.tune({"fast"}, {.records = folder.path}); });
  test::check_throws<tp::Error>({"cannot write", path}, [&] { TuningRecords(path + "/x", {}).store(odd_key, "x", 1); });
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("writers of one file lose none of each other's records") {
  const test::TemporaryFolder folder;
  const TuningRecords records(folder.path + "/records.txt", {});
  std::vector<std::future<void>> writers;
  for (int i = 0; i < 16; ++i)
    writers.push_back(std::async(std::launch::async, [&, i] { records.store({concat(i)}, "best", i); }));
  for (auto& writer : writers) writer.get();
  for (int i = 0; i < 16; ++i) CHECK(best_in(records, {concat(i)}) == "best");
}

DEVICE_TEST("the ready kernels tune when asked, once for each shape, and not on the caller's data") {
  namespace kernels = tp::kernels;
  const test::TemporaryFolder folder;
  std::string log;
  const tp::TuneOptions tune{.records = folder.path + "/records.txt",
                             .progress = [&](const std::string& line) { log += line + '\n'; }};
  const auto values = reference::random<float>(4 * 200, 0, 3);
  const auto wide = reference::widened(values);
  const tp::Tensor<float> x(test::device(), {4, 200}, values);
  const tp::Tensor<float> y(test::device(), {4, 200}, values);
  kernels::softmax(y, y, {.tune = &tune});
  CHECK(reference::excess(y.to_vector(), reference::softmax(wide, 200)) <= 1);
  kernels::rms_norm(x, x.view({200}), y, {.tune = &tune});
  CHECK(reference::excess(y.to_vector(), reference::rms_norm(wide, {wide.begin(), wide.begin() + 200}, 1e-5)) <= 1);
  kernels::transpose(x, y.view({200, 4}), {.tune = &tune});
  CHECK(y.to_vector()[1] == values[200]);
  x.copy_from(test::counting<float>(800));
  kernels::sum(x, y.view({1}), {.tune = &tune});
  CHECK(y.to_vector()[0] == 799 * 400);
  check_has(log, {"float32[4, 200], argument 1", "softmax: 4 of 4, threads=64 loads=1 keep=registers",
                  "rms_norm: the choice", "transpose: 2 of 2, elements", "sum: 2 of 2, many CTAs"});
  CHECK_MESSAGE(!contains(log, "skipped"), log);
  CHECK(std::ranges::count(test::text_of(tune.records), '\n') == (test::device().is_simulator() ? 0 : 6));

  log.clear();
  kernels::softmax(y, y, {.tune = &tune});
  kernels::softmax(x.view({2, 8}), y.view({2, 8}));
  CHECK(log.empty());
  const tp::TuneOptions exact{tune.records, tune.progress, {0, 0}};
  kernels::softmax(y, y, {.tune = &exact});
  check_has(log, {"softmax: compiling"});
  x.copy_from(std::vector(800, std::nanf("")));
  kernels::transpose(x.view({3, 5}), y.view({5, 3}), {.tune = &tune});
  check_has(log, {"chunks: skipped", "the choice is elements"});
  test::check_throws<tp::LaunchError>({"'y' must have the shape"}, [&] { kernels::transpose(x, y, {.tune = &tune}); });
  if (test::device().is_simulator()) return test::skip("it needs a GPU");

  tp::detail::cuda::SharedLibrary library({"libcuda.so.1"});
  const auto call = [&]<class... Parameters>(const char* name, Parameters... arguments) {
    REQUIRE(library.find<int(Parameters...)>(name)(arguments...) == 0);
  };
  void* handle = nullptr;
  CUstream_st* stream = nullptr;
  call("cuDevicePrimaryCtxRetain", &handle, 0);
  call("cuCtxPushCurrent_v2", handle);
  call("cuStreamCreate", &stream, 1U);
  call("cuStreamBeginCapture_v2", stream, 0);
  kernels::softmax(y, y, {.stream = stream, .tune = &tune});
  test::check_throws<tp::LaunchError>({"being captured"},
                                      [&] { kernels::softmax(x, y, {.stream = stream, .tune = &tune}); });
  call("cuStreamEndCapture", stream, &handle);
  call("cuGraphDestroy", handle);
  call("cuStreamDestroy_v2", stream);
  call("cuCtxPopCurrent_v2", &handle);
}
