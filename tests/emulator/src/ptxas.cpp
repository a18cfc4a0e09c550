// With PTXRUN_PTXAS set, each module is also assembled, as the real driver would do. That refuses PTX which
// ptxrun alone would accept, and gives true register counts.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "driver.hpp"

namespace ptxrun {
namespace {

std::string shell_quoted(Text text) {
  std::string out = "'";
  for (char c : text) out += c == '\'' ? "'\\''" : std::string(1, c);
  return out + "'";
}

}  // namespace

Costs assemble(const Syntax& syntax) {
  if (settings().ptxas.empty()) return {};
  const char* folder = std::getenv("TMPDIR");
  std::string path = std::string(folder != nullptr && *folder != 0 ? folder : P_tmpdir) + "/ptxrun-XXXXXX";
  int file = mkstemp(path.data());
  if (file < 0) fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "cannot create %s", path.c_str());
  bool written = write(file, syntax.source.data(), syntax.source.size()) == ssize_t(syntax.source.size());
  close(file);

  std::string log,
      command = format("%s -v -arch=sm_%d%s %s -o %s 2>&1", shell_quoted(settings().ptxas).c_str(), settings().arch,
                       syntax.arch_specific ? "a" : "", shell_quoted(path).c_str(), shell_quoted(path + ".o").c_str());
  FILE* pipe = written ? popen(command.c_str(), "r") : nullptr;
  for (int c; pipe != nullptr && (c = std::fgetc(pipe)) != EOF;) log += char(c);
  bool ok = pipe != nullptr && pclose(pipe) == 0;
  unlink(path.c_str());
  unlink((path + ".o").c_str());
  if (!ok) fail(CUDA_ERROR_INVALID_PTX, "PTXRUN_PTXAS failed:\n%s", log.c_str());

  Costs costs;
  Text marker = "Compiling entry function '";
  for (size_t at = 0; (at = log.find(marker, at)) != std::string::npos;) {
    at += marker.size();
    if (size_t used = log.find("Used ", at); used != std::string::npos)
      costs[log.substr(at, log.find('\'', at) - at)].registers = std::atoi(&log[used + 5]);
  }
  return costs;
}

}  // namespace ptxrun
