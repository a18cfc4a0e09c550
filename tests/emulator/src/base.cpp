#include "base.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace ptxrun {

static std::string formatList(const char* fmt, va_list args) {
  va_list again;
  va_copy(again, args);
  std::string out(std::max(0, std::vsnprintf(nullptr, 0, fmt, args)), '\0');
  std::vsnprintf(out.data(), out.size() + 1, fmt, again);
  va_end(again);
  return out;
}

std::string format(const char* fmt, ...) {
  va_list args;
  va_start(args, fmt);
  std::string out = formatList(fmt, args);
  va_end(args);
  return out;
}

void fail(CUresult code, const char* fmt, ...) {
  va_list args;
  va_start(args, fmt);
  std::string text = formatList(fmt, args);
  va_end(args);
  throw Error{code, std::move(text)};
}

void say(const std::string& line) { std::fprintf(stderr, "ptxrun: %s\n", line.c_str()); }

void fillPattern(void* to, size_t bytes, u32 pattern) {
  u32 block[32];
  std::fill_n(block, 32, pattern);
  u8* p = static_cast<u8*>(to);
  for (; bytes >= sizeof block; bytes -= sizeof block, p += sizeof block) std::memcpy(p, block, sizeof block);
  if (bytes) std::memcpy(p, block, bytes);
}

static Text variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// A mistyped setting must not silently test something else.
[[noreturn]] static void badSetting(const char* name, const char* wanted) {
  say(format("%s=%s: expected %s", name, std::getenv(name), wanted));
  std::exit(2);
}

static u64 number(const char* name, u64 fallback, u64 least, u64 most) {
  Text text = variable(name);
  if (text.empty()) return fallback;
  char* end;
  u64 value = std::strtoull(text.data(), &end, 10);
  if (*end || value < least || value > most) badSetting(name, format("a number from %lu to %lu", least, most).c_str());
  return value;
}

static Settings readSettings() {
  Settings s;
  s.arch = number("PTXRUN_ARCH", 90, 0, ~u32(0));
  if (s.arch != 80 && s.arch != 90) badSetting("PTXRUN_ARCH", "80 or 90");
  s.devices = number("PTXRUN_DEVICES", 1, 0, 16);
  s.sms = number("PTXRUN_SMS", s.arch == 90 ? 132 : 108, 1, 1024);
  s.driverVersion = number("PTXRUN_DRIVER", 13000, 0, ~u32(0));
  if (!s.newestPtx()) badSetting("PTXRUN_DRIVER", "a version from 12000, 12010 and so on to 12090, or 13000");
  s.memoryBytes = number("PTXRUN_MEMORY", 80 << 10, 1, 80 << 10) << 20;
  s.pools = number("PTXRUN_POOLS", 1, 0, 1);
  Text async = variable("PTXRUN_ASYNC");
  if (async != "" && async != "early" && async != "late") badSetting("PTXRUN_ASYNC", "early or late");
  s.early = async == "early";
  Text lanes = variable("PTXRUN_LANES");
  if (lanes != "" && lanes != "apart" && lanes != "together") badSetting("PTXRUN_LANES", "apart or together");
  s.lanesApart = lanes == "apart";
  s.stats = number("PTXRUN_STATS", 0, 0, 1);
  s.quiet = number("PTXRUN_QUIET", 0, 0, 1);
  s.shuffle = !variable("PTXRUN_SEED").empty();
  s.seed = number("PTXRUN_SEED", 0, 0, ~u64(0));
  s.timeoutSeconds = number("PTXRUN_TIMEOUT", 600, 0, ~u32(0));
  s.ptxas = variable("PTXRUN_PTXAS");
  return s;
}

// The release history in the PTX manual.
int Settings::newestPtx() const {
  static constexpr std::pair<int, int> kReleases[] = {{12000, 80}, {12010, 81}, {12020, 82}, {12030, 83},
                                                      {12040, 84}, {12050, 85}, {12060, 85}, {12070, 86},
                                                      {12080, 87}, {12090, 88}, {13000, 90}};
  for (auto [driver, ptx] : kReleases)
    if (driver == driverVersion) return ptx;
  return 0;
}

const Settings& settings() {
  static const Settings& s = *new Settings(readSettings());  // outlives the program's static destructors
  return s;
}

}  // namespace ptxrun
