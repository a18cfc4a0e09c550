#include "base.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace ptxrun {
namespace {

std::string format_list(const char* fmt, va_list args) {
  va_list again;
  va_copy(again, args);
  std::string out(std::max(0, std::vsnprintf(nullptr, 0, fmt, args)), '\0');
  std::vsnprintf(out.data(), out.size() + 1, fmt, again);
  va_end(again);
  return out;
}

}  // namespace

std::string format(const char* fmt, ...) {
  va_list args;
  va_start(args, fmt);
  std::string out = format_list(fmt, args);
  va_end(args);
  return out;
}

void fail(CUresult code, const char* fmt, ...) {
  va_list args;
  va_start(args, fmt);
  std::string text = format_list(fmt, args);
  va_end(args);
  throw Error{code, std::move(text)};
}

void say(const std::string& line) { std::fprintf(stderr, "ptxrun: %s\n", line.c_str()); }

void fill_pattern(void* to, size_t bytes, u32 pattern) {
  std::array<u32, 32> block;
  block.fill(pattern);
  u8* p = static_cast<u8*>(to);
  for (; bytes >= sizeof block; bytes -= sizeof block, p += sizeof block) std::memcpy(p, block.data(), sizeof block);
  if (bytes != 0) std::memcpy(p, block.data(), bytes);
}

namespace {

Text variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A mistyped setting must not silently test something else.
[[noreturn]] void bad_setting(const char* name, const char* wanted) {
  say(format("%s=%s: expected %s", name, std::getenv(name), wanted));
  std::exit(2);
}

u64 number(const char* name, u64 fallback, u64 least, u64 most) {
  std::string text(variable(name));
  if (text.empty()) return fallback;
  char* end;
  u64 value = std::strtoull(text.c_str(), &end, 10);
  if (*end != 0 || value < least || value > most)
    bad_setting(name, format("a number from %lu to %lu", least, most).c_str());
  return value;
}

Settings read_settings() {
  Settings s;
  s.arch = number("PTXRUN_ARCH", 90, 0, ~u32(0));
  if (s.arch != 75 && s.arch != 80 && s.arch != 90) bad_setting("PTXRUN_ARCH", "75, 80 or 90");
  s.devices = number("PTXRUN_DEVICES", 1, 0, 16);
  s.sms = number("PTXRUN_SMS", s.arch == 90 ? 132 : s.arch == 80 ? 108 : 40, 1, 1024);
  s.driver_version = number("PTXRUN_DRIVER", CUDA_VERSION, 12000, CUDA_VERSION);
  if (s.driver_version % 10 != 0 || s.driver_version % 1000 > 90)
    bad_setting("PTXRUN_DRIVER", "a version of CUDA, such as 12040 for 12.4");
  s.memory_bytes = number("PTXRUN_MEMORY", 80 << 10, 1, 80 << 10) << 20;
  s.pools = number("PTXRUN_POOLS", 1, 0, 1) != 0;
  Text async = variable("PTXRUN_ASYNC");
  if (!async.empty() && async != "early" && async != "late") bad_setting("PTXRUN_ASYNC", "early or late");
  s.early = async == "early";
  Text lanes = variable("PTXRUN_LANES");
  if (!lanes.empty() && lanes != "apart" && lanes != "together") bad_setting("PTXRUN_LANES", "apart or together");
  s.lanes_apart = lanes == "apart";
  s.stats = number("PTXRUN_STATS", 0, 0, 1) != 0;
  s.quiet = number("PTXRUN_QUIET", 0, 0, 1) != 0;
  s.shuffle = !variable("PTXRUN_SEED").empty();
  s.seed = number("PTXRUN_SEED", 0, 0, ~u64(0));
  s.timeout_seconds = number("PTXRUN_TIMEOUT", 600, 0, ~u32(0));
  s.ptxas = variable("PTXRUN_PTXAS");
  return s;
}

}  // namespace

// The release history in the PTX manual.
int Settings::newest_ptx() const {
  constexpr std::array of_cuda_12{80, 81, 82, 83, 84, 85, 85, 86, 87, 88};  // by minor version
  int minor = driver_version % 1000 / 10;
  return driver_version < 13000 ? of_cuda_12[minor] : 90 + minor;
}

const Settings& settings() {
  static const Settings& s = *new Settings(read_settings());  // outlives the program's static destructors
  return s;
}

}  // namespace ptxrun
