// The caches of compiled kernels: whatever happens to them, the right kernel comes out.
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <sstream>
#include <thread>

#include "process.hpp"
#include "tirpp/detail/kernels/tuned.hpp"
#include "tirpp/detail/nvrtc/disk_cache.hpp"
#include "tirpp/detail/nvrtc/memo.hpp"

namespace {

namespace fs = std::filesystem;
using test::contains;
using test::Setting;
using tp::detail::concat;
using tp::detail::cuda::DiskCache;
using Numbers = tp::detail::cuda::Memo<int>;
using Paths = std::set<fs::path>;

std::string bytes_of(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

/// An empty cache, for as long as this lives.
struct Cache {
  test::TemporaryFolder above;
  fs::path path = above.path + "/it's new/\xc3\xa9";
  Setting folder{"TIRPP_CACHE_DIR", path};
  Setting size{"TIRPP_CACHE_SIZE", ""};

  /// Those that hold `text`.
  [[nodiscard]] Paths files(std::string_view text = "") const {
    Paths found;
    for (std::error_code missing; const auto& file : fs::directory_iterator(path, missing)) {
      if (file.is_regular_file() && contains(bytes_of(file), text)) found.insert(file);
    }
    return found;
  }

  [[nodiscard]] fs::path file(std::string_view text) const {
    const Paths found = files(text);
    REQUIRE(found.size() == 1);
    return *found.begin();
  }
};

/// They all have one name, and only the number tells their code apart.
tp::ir::Source marker(int number) {
  return tp::kernel("marker(x)", [=](const tp::Buffer<int, 1>& x) { x(0) = number; });
}

/// Whether `count` threads have come here, waiting some seconds for them.
bool meet(std::atomic<int>& arrived, int count) {
  ++arrived;
  for (int tries = 0; arrived < count && tries < 20'000; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return arrived >= count;
}

/// Calls `work(0)` to `work(count - 1)`, each on a thread, and counts those that say yes.
int on_threads(int count, const std::function<bool(int)>& work) {
  std::vector<std::future<bool>> results;
  for (int i = 0; i < count; ++i) results.push_back(std::async(std::launch::async, work, i));
  return static_cast<int>(std::ranges::count_if(results, [](auto& result) { return result.get(); }));
}

}  // namespace

TEST_CASE("threads make different values at once, and the same value once") {
  Numbers memo;
  std::atomic<int> asking = 0;
  std::atomic<int> making = 0;
  CHECK(6 == on_threads(6, [&](int i) {
          const auto make = [&] { return Numbers::Made{std::make_shared<int>(meet(making, 2) ? i % 2 : -1)}; };
          return meet(asking, 6) && *memo.get(concat(i % 2), 100, make) == i % 2;
        }));
  CHECK(making == 2);
}

TEST_CASE("threads compile different variants of a ready kernel at once, and the same variant once") {
  const tp::Device device = tp::Device::simulator();
  std::atomic<int> asking = 0;
  std::atomic<int> making = 0;
  CHECK(6 == on_threads(6, [&](int i) {
          const tp::Tensor<int> x(device, {1});
          meet(asking, 6);
          tp::kernels::detail::compiled(device, i % 2, [&](int odd) { return marker(meet(making, 2) ? odd : -1); })(x);
          return x.to_vector()[0] == i % 2;
        }));
  CHECK(making == 2);
}

TEST_CASE("memory keeps what was used last and fits, and no failure") {
  Numbers memo;
  int made = 0;
  const auto get = [&](const char* key, int limit = 25) {
    return *memo.get(key, limit, [&] { return Numbers::Made{std::make_shared<int>(++made), 10}; });
  };
  CHECK(std::vector{get("a"), get("b"), get("a"), get("c"), get("a"), get("b")} == std::vector{1, 2, 1, 3, 1, 4});
  CHECK(std::vector{get("b", 0), get("b", 0)} == std::vector{5, 6});
  CHECK_THROWS_AS(memo.get("d", 25, []() -> Numbers::Made { throw tp::CompileError({}, ""); }), tp::CompileError);
  CHECK(get("d") == 7);
}

TEST_CASE("an entry that is cut short, changed in any byte, or not this key's is a miss") {
  const Cache cache;
  const DiskCache disk;
  const std::string value("1\n\0value", 8);
  disk.write("first", value);
  disk.write("other", "foreign");
  const fs::path path = cache.file("first");
  const std::string entry = bytes_of(path);
  const auto read_as = [&](const std::string& bytes) {
    std::ofstream(path) << bytes;
    return disk.read("first");
  };
  for (std::size_t i = 0; i < entry.size(); ++i) {
    std::string changed = entry;
    changed[i] ^= 1;
    CHECK_FALSE((read_as(changed) || read_as(entry.substr(0, i))));
  }
  CHECK_FALSE((read_as(entry + "0\n") || read_as(bytes_of(cache.file("foreign")))));
  CHECK((read_as(entry) == value));

  fs::resize_file(path, std::uintmax_t{1} << 36);
  CHECK_FALSE(disk.read("first"));
  fs::remove(path);
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  CHECK_FALSE(disk.read("first"));
  fs::remove(path);
  fs::create_directory(path);
  disk.write("first", value);
  CHECK_FALSE(disk.read("first"));
  CHECK(cache.files("first").empty());
}

TEST_CASE("threads that read while others write see a whole entry every time") {
  const Cache cache;
  const auto value = [](int i) { return std::string(100'000, static_cast<char>('a' + i)); };
  DiskCache().write("key", value(0));
  const auto work = [&](int i) {
    const DiskCache disk;
    for (int round = 0; round < 50; ++round) {
      disk.write("key", value(i));
      const auto found = disk.read("key");
      if (!found || *found != value(found->front() - 'a')) return false;
    }
    return true;
  };
  CHECK(on_threads(4, work) == 4);
  CHECK(cache.files().size() == 1);
}

TEST_CASE("the folder stays under its limit, keeps what is in use, and loses no file of the user's") {
  const Cache cache;
  const Setting size("TIRPP_CACHE_SIZE", "64K");
  const DiskCache disk;
  disk.write("favourite", "");
  for (const char* name : {"notes.txt", "0123456789abcdef", "my.tirpp", "0123456789abcdef.tirpp.txt"})
    std::ofstream(cache.path / name) << "mine";
  std::ofstream(cache.path / "0123456789abcdef.tirpp.42") << "a killed writer's";
  for (int i = 0; i < 60; ++i) {
    // The clock of files is coarse.
    for (const fs::path& file : cache.files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(1));
    REQUIRE(disk.read("favourite"));
    disk.write(concat(i), std::string(i % 7 * 1000, 'x'));
    std::uintmax_t total = 0;
    for (const fs::path& file : cache.files("\n")) total += fs::file_size(file);
    REQUIRE(total <= 65536);
  }
  disk.write("too large", std::string(65536, 'x'));
  CHECK((disk.read("59") && disk.read("50") && !disk.read("1") && !disk.read("too large")));
  CHECK(cache.files("mine").size() == 4);
  CHECK(cache.files("killed").empty());
}

TEST_CASE("the cache is in TIRPP_CACHE_DIR, or else where XDG says, and a wrong size is refused") {
  const Cache cache;
  const std::string& root = cache.above.path;
  const Setting home("HOME", root + "/home");
  const auto lands_in = [&](const std::string& chosen, const std::string& xdg, const char* expected) {
    const Setting first("TIRPP_CACHE_DIR", chosen);
    const Setting second("XDG_CACHE_HOME", xdg);
    DiskCache().write("key", "value");
    return fs::remove_all(root + expected) == 2;
  };
  CHECK(lands_in(root + "/chosen", root + "/xdg", "/chosen"));
  CHECK(lands_in("", root + "/xdg", "/xdg/tirpp"));
  CHECK(lands_in("", "relative", "/home/.cache/tirpp"));
  for (const char* wrong : {"-1", "1.5G", "12MB", "G", "99999999999G"}) {
    const Setting size("TIRPP_CACHE_SIZE", wrong);
    test::check_throws<tp::CompileError>({"TIRPP_CACHE_SIZE", wrong}, [] { DiskCache(); });
  }
}

#if __has_include(<nvrtc.h>)
namespace {

bool builds(int number, tp::Target target = {}, tp::CompileOptions options = {}) {
  const tp::Binary binary = tp::build(marker(number), target, options);
  return contains(binary.ptx(), concat(", ", number, ';')) && contains(binary.ptx(), target.name()) &&
         contains({binary.cubin().data(), binary.cubin().size()}, "marker_kernel") &&
         contains(binary.log(), "registers");
}

test::Outcome in_new_process(const std::string& numbers, const std::string& before = "") {
  return test::run_alone("a child builds", concat("export NUMBERS='", numbers, "'\n", before));
}

/// Checks that a new process gets the right kernels, and says whether it had to open NVRTC for that.
bool compiles(const std::string& numbers, const std::string& before = "") {
  const test::Outcome outcome = in_new_process(numbers, before);
  CHECK_MESSAGE(outcome.passed(), outcome.output);
  return contains(outcome.output, "NVRTC is open");
}

}  // namespace

CHILD_CASE("a child builds the kernels that it is told to") {
  std::istringstream numbers(std::getenv("NUMBERS"));
  for (int number = 0; numbers >> number;) CHECK(builds(number));
  if (contains(test::text_of("/proc/self/maps"), "libnvrtc")) std::puts("NVRTC is open");
}

TEST_CASE("fast math, line information, the target and the source each make an entry of their own") {
  const Cache cache;
  CHECK((builds(7001) && builds(7001) && builds(7001, {}, {.fast_math = true})));
  CHECK(cache.files("marker").size() == 2);
  CHECK((builds(7001, {}, {.line_info = true}) && builds(7001, tp::Target::sm(90)) && builds(7002)));
  CHECK(cache.files("marker").size() == 5);
  // Now only memory has it.
  fs::remove_all(cache.path);
  CHECK((builds(7001) && cache.files().empty()));
}

TEST_CASE("a new process finds a kernel without NVRTC, whatever was built before it") {
  const Cache cache;
  CHECK(compiles("7011 7012"));
  const Paths before = cache.files();
  CHECK_FALSE(compiles("7012"));
  CHECK_FALSE(compiles("7012 7011"));
  CHECK(cache.files() == before);

  // The kernels of one release are not another's. This is what the cache knows of one that is a byte longer.
  const std::string entry = bytes_of(cache.file("tirpp NVRTC"));
  const auto parts = tp::detail::cuda::unpack(std::string_view(entry).substr(16));
  std::istringstream release{std::string(parts.at(1))};
  std::array<long, 3> numbers{};
  for (long& number : numbers) release >> number;
  DiskCache().write(parts[0], concat(numbers[0], ' ', numbers[1], ' ', numbers[2] + 1, " 80"));
  CHECK(compiles("7012"));
  CHECK(cache.files() == before);
}

TEST_CASE("a damaged entry is compiled again, and mended") {
  const Cache cache;
  CHECK(compiles("7021 7022 7023"));
  const std::array paths{cache.file(" 7021;"), cache.file(" 7022;"), cache.file(" 7023;")};
  std::string changed = bytes_of(paths[0]);
  fs::copy_file(paths[0], paths[1], fs::copy_options::overwrite_existing);
  std::ofstream(paths[0]) << changed.replace(changed.rfind(" 7021;"), 5, " 7029");
  fs::resize_file(paths[2], fs::file_size(paths[2]) / 2);
  CHECK(compiles("7021 7022 7023"));
  CHECK_FALSE(compiles("7021 7022 7023"));
}

TEST_CASE("a writer that is killed, or that finds the disk full, leaves no entry") {
  const Cache cache;
  // A process that writes past this limit is killed in the act, unless it ignores the signal and gets an error.
  const std::string limit = "ulimit -c 0; ulimit -f 2;";
  CHECK(compiles("7031", limit + "trap '' XFSZ"));
  CHECK(cache.files("marker").empty());
  const int status = in_new_process("7031", limit).status;
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ));
  CHECK(cache.file("marker").extension() != ".tirpp");
  CHECK(compiles("7031"));
  CHECK_FALSE(compiles("7031"));
}

TEST_CASE("a cache that cannot be written, or is turned off, still gives the kernel") {
  const Cache cache;
  {
    const Setting off("TIRPP_CACHE_SIZE", "0");
    CHECK((builds(7041) && !fs::exists(cache.path)));
  }
  DiskCache().write("key", "value");
  for (const fs::path& folder : {fs::path(cache.above.path), cache.path.parent_path(), cache.path})
    fs::permissions(folder, static_cast<fs::perms>(0555));
  const int user = setfsuid(65534);  // Root may write anywhere. For anyone else this does nothing.
  CHECK((DiskCache().read("key") && builds(7042)));
  setfsuid(user);
  for (const fs::path& folder : {fs::path(cache.above.path), cache.path.parent_path(), cache.path})
    fs::permissions(folder, fs::perms::owner_all);
  const Setting under_a_file("TIRPP_CACHE_DIR", cache.file("key") / "cache");
  CHECK((builds(7043) && cache.files().size() == 1));
}

TEST_CASE("several processes and threads fill one empty cache at once") {
  const Cache cache;
  CHECK(8 == on_threads(8, [](int i) {
          return i < 4 ? in_new_process(i % 2 == 0 ? "7051 7052" : "7052 7051").passed() : builds(7051 + i % 2);
        }));
  CHECK(cache.files("marker").size() == 2);
  CHECK_FALSE(compiles("7051 7052"));
}
#else
CASES_NEED("nvrtc.h")
#endif
