// Which NVRTC is taken, among stand-ins that only tell their version, and what is said when none suits the driver.
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "process.hpp"
#include "runtime/exported.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"

namespace {

using test::Setting;
using tp::detail::concat;
using tp::detail::cuda::NvrtcRelease;

/// Toolkits and wheels, with a cache of their own.
struct Installed {
  /// Puts NVRTC and its builtins in `folder`, under the names that a wheel has. It gives the path of NVRTC.
  std::string add(const std::string& folder, int major, int minor) const {
    const std::string place = concat(root.path, '/', folder);
    std::filesystem::create_directories(place);
    std::ofstream source(place + "/nvrtc.c");
#define DEFINE(name, ...) \
  if (std::string(#name) != "nvrtcVersion") source << "int " #name "(void) { return 0; }\n";
    TIRPP_NVRTC_FUNCTIONS(DEFINE)
#undef DEFINE
    source << concat("int nvrtcVersion(int* a, int* b) { *a = ", major, ", *b = ", minor, "; return 0; }\n")
           << std::flush;
    const std::string name = concat("libnvrtc.so.", major);
    const std::string builtins = concat("libnvrtc-builtins.so.", major, '.', minor);
    REQUIRE(std::system(concat("cd ", test::shell_word(place), " && cc -fPIC -c nvrtc.c && for name in ", name, ' ',
                               builtins, "; do cc -shared nvrtc.o -Wl,-soname,$name -o $name; done")
                            .c_str()) == 0);
    return concat(place, '/', name);
  }

  test::TemporaryFolder root;
  Setting cache{"TIRPP_CACHE_DIR", root.path + "/cache"};
  Setting chosen{"TIRPP_NVRTC", ""};
};

bool is_loaded(const std::string& text) { return test::contains(test::text_of("/proc/self/maps"), text); }

constexpr auto one = tp::kernel("one(x)", [](const tp::Buffer<int, 1>& x) { x(0) = 1; });

}  // namespace

// A release is found once for each version of the driver, so each question names another one.
TEST_CASE("the search goes past an NVRTC that is too old or too new for the driver") {
  if (!test::is_alone("the search goes past an NVRTC")) return;
  const Installed installed;
  const std::string old = installed.add("home/lib64", 12, 2);
  const std::string newer = installed.add("home/lib", 13, 1);
  const std::string fitting = installed.add("home/lib", 12, 6);
  const Setting home("CUDA_HOME", installed.root.path + "/home");
  CHECK(NvrtcRelease::get(12040).path == fitting);
  CHECK((!is_loaded(old) && !is_loaded(newer) && !is_loaded("builtins")));
  CHECK(NvrtcRelease::get(12040).open().name() == "NVRTC 12.6");
  CHECK(is_loaded("home/lib/libnvrtc-builtins.so.12.6"));

  // The cache knows each file now, and so none is opened.
  const Setting folder("TIRPP_NVRTC", installed.root.path + "/home");
  CHECK(NvrtcRelease::get(13000).name() == "NVRTC 13.1");
  CHECK_FALSE(is_loaded(newer));
}

TEST_CASE("an NVRTC that is loaded already comes before a toolkit and after TIRPP_NVRTC") {
  if (!test::is_alone("an NVRTC that is loaded already")) return;
  const Installed installed;
  const std::string toolkit = installed.add("home/lib64", 13, 1);
  const std::string wheel = installed.add("site-packages/nvidia/cuda_nvrtc/lib", 12, 8);
  const Setting home("CUDA_HOME", installed.root.path + "/home");
  REQUIRE(dlopen(wheel.c_str(), RTLD_NOW) != nullptr);
  CHECK(NvrtcRelease::get().path == wheel);
  const Setting chosen("TIRPP_NVRTC", toolkit);
  CHECK(NvrtcRelease::get(13000).path == toolkit);
}

TEST_CASE("an NVRTC that does not suit is named with both versions and what to install") {
  if (!test::is_on_mock("an NVRTC that does not suit", "MOCK_VERSION=12040")) return;
  const Installed installed;
  const auto refused = [](const std::string& path, std::initializer_list<std::string_view> parts) {
    const Setting chosen("TIRPP_NVRTC", path);
    test::check_throws<tp::CompileError>(parts, [] { (void)tp::compile(one, tp::Device::cuda()); });
  };
  const std::string newer = installed.add("new", 13, 0);
  refused(newer, {newer, "NVRTC 13.0, which is too new", "for CUDA 12.4", "Toolkit 12.3 to 12.9", "update the driver"});
  refused(installed.add("old", 12, 2), {"NVRTC 12.2, which is too old", "12.3", "nvidia-cuda-nvrtc-cu12"});
  refused(installed.root.path, {"there is no libnvrtc.so in " + installed.root.path});
  refused(installed.root.path + "/old/nvrtc.c", {"old/nvrtc.c", "ELF"});
  CHECK(test::mock().cubins + test::mock().ptx == 0);
}

TEST_CASE("a driver that is too old is named with its version") {
  if (!test::is_on_mock("a driver that is too old", "MOCK_VERSION=11080")) return;
  test::check_throws<tp::LaunchError>({"for CUDA 11.8", "12.0 or later", "update NVIDIA's driver"},
                                      [] { tp::Device::cuda(); });
}

#if __has_include(<nvrtc.h>)
TEST_CASE("a driver takes the cubins of its own major version and what it refuses is named with both versions") {
  if (!test::is_on_mock("a driver takes the cubins")) return;
  const NvrtcRelease& nvrtc = NvrtcRelease::get();
  const tp::Tensor<int> x(tp::Device::cuda(), {1});
  const test::Exported exported(one, {x.device().target()});
  {
    const Setting older("MOCK_VERSION", concat(nvrtc.major * 1000 - 910));
    test::check_has(exported(x), {concat("for CUDA ", nvrtc.major - 1, ".9"), nvrtc.name(), "update it"});
    test::check_throws<tp::CompileError>({"finding_nvrtc_test.cpp:", "the driver, for CUDA", nvrtc.name()},
                                         [&] { (void)tp::compile(one, x.device()); });
  }
  const Setting own("MOCK_VERSION", concat(nvrtc.major * 1000));
  const long ptx = test::mock().ptx;
  tp::compile(one, x.device())(x);
  CHECK(exported(x).empty());
  CHECK((test::mock().launches == 2 && test::mock().ptx == ptx));
}
#else
CASES_NEED("nvrtc.h")
#endif
