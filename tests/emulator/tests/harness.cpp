// Usage: tests CUDA_HOME [FILTER]. Runs every test under four schedules.
#include "harness.hpp"

#include <nvrtc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <map>

namespace {

struct Test {
  std::string file, name;
  int flags;
  std::function<void()> body;
};

std::vector<Test>& tests() {
  static std::vector<Test> list;
  return list;
}

std::map<std::string, std::string> compiled;
const Test* current;
FILE* output;

std::string compile(const std::string& file, const std::string& cuda) {
  std::ifstream in(file);
  std::string source{std::istreambuf_iterator<char>(in), {}};
  std::string includes[] = {"-I" + cuda + "/include", "-I" + cuda + "/include/cccl",
                            "-I" + file.substr(0, file.rfind('/'))};
  const char* options[] = {"-arch=compute_90a", "-std=c++20",        "-lineinfo",
                           "--device-int128",   "-default-device",   "-w",
                           includes[0].c_str(), includes[1].c_str(), includes[2].c_str()};
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source.c_str(), file.substr(file.rfind('/') + 1).c_str(), 0, nullptr, nullptr);
  bool ok = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
  size_t size;
  ok ? nvrtcGetPTXSize(program, &size) : nvrtcGetProgramLogSize(program, &size);
  std::string text(size, '\0');
  ok ? nvrtcGetPTX(program, text.data()) : nvrtcGetProgramLog(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!ok) std::printf("%s\n", text.c_str()), std::exit(1);
  return text;
}

std::string outputSoFar() {
  std::fflush(stdout);
  std::string text(lseek(fileno(output), 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(0, pread(fileno(output), text.data(), text.size(), 0)));
  return text;
}

// NVRTC calls cuInit, and the tests need a driver that nobody has touched.
std::string compileInChild(const std::string& file, const std::string& cuda) {
  output = std::tmpfile();
  std::fflush(stdout);
  if (!fork()) std::fputs(compile(file, cuda).c_str(), output), std::exit(0);
  int status;
  wait(&status);
  if (status) std::exit(1);
  return outputSoFar();
}

bool passes(const Test& test, const char* async, const char* seed, const char* lanes = "") {
  current = &test;
  output = std::tmpfile();
  std::fflush(stdout);
  if (!fork()) {
    dup2(fileno(output), 1), dup2(fileno(output), 2);
    setenv("PTXRUN_ASYNC", async, 1), setenv("PTXRUN_SEED", seed, 1), setenv("PTXRUN_LANES", lanes, 1);
    for (const char* name : {"PTXRUN_ARCH", "PTXRUN_DEVICES", "PTXRUN_SMS", "PTXRUN_QUIET", "PTXRUN_PTXAS",
                             "PTXRUN_DRIVER", "PTXRUN_MEMORY", "PTXRUN_POOLS"})
      unsetenv(name);
    alarm(120);
    if (CUcontext context; !(test.flags & NoContext))
      OK(cuInit(0)), OK(cuDevicePrimaryCtxRetain(&context, 0)), OK(cuCtxSetCurrent(context));
    test.body();
    std::exit(0);
  }
  int status;
  wait(&status);
  if (status)
    std::printf("FAILED %s (PTXRUN_ASYNC=%s PTXRUN_SEED=%s PTXRUN_LANES=%s, status %#x)\n%s", test.name.c_str(), async,
                seed, lanes, status, outputSoFar().c_str());
  std::fclose(output);
  return !status;
}

}  // namespace

const char* cudaHome;

bool addTest(const char* file, std::string name, int flags, std::function<void()> body) {
  tests().push_back({file, name, flags, body});
  return true;
}

void failed(const char* file, int line, const std::string& what) {
  std::printf("%s:%d: %s\n", std::strrchr(file, '/') + 1, line, what.c_str());
  std::exit(1);
}

bool printed(const char* text) { return outputSoFar().find(text) != std::string::npos; }
const std::string& ptx() { return compiled[current->file]; }

CUmodule module() {
  static CUmodule loaded;
  if (!loaded) OK(cuModuleLoadData(&loaded, ptx().c_str()));
  return loaded;
}

CUfunction kernel(const char* name) {
  CUfunction f;
  OK(cuModuleGetFunction(&f, module(), name));
  return f;
}

CUfunction handWritten(const std::string& body, const char* target, const char* version) {
  std::string text = std::string(".version ") + version + "\n.target " + target +
                     "\n.address_size 64\n.visible .entry k(.param .u64 p) {\n" +
                     ".reg .b32 r<8>; .reg .b64 d<4>; .reg .pred q<4>;\nld.param.u64 d0, [p];\n" + body + "\n}\n";
  CUmodule m;
  CUfunction f = nullptr;
  if (cuModuleLoadData(&m, text.c_str()) == CUDA_SUCCESS) cuModuleGetFunction(&f, m, "k");
  return f;
}

u64 randomBits() {
  static u64 state = 88172645463325252;
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}

int main(int argc, char** argv) {
  cudaHome = argv[1];
  int passed = 0, failures = 0;
  for (const Test& test : tests()) {
    if (argc > 2 && (test.file.substr(test.file.rfind('/') + 1) + " " + test.name).find(argv[2]) == std::string::npos)
      continue;
    if (!compiled.contains(test.file)) compiled[test.file] = compileInChild(test.file, cudaHome);
    bool ok = passes(test, "late", "") &&
              (test.flags & OnlyDefault ||
               (passes(test, "early", "") && passes(test, "late", "7") && passes(test, "late", "", "apart")));
    ++(ok ? passed : failures);
  }
  std::printf("%d passed, %d failed\n", passed, failures);
  return failures || !passed;
}
