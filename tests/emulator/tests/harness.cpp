// Usage: ptxrun emulator_tests [PART OF A FILE'S OR A TEST'S NAME]. Runs every test under four schedules.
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
const Test* running_test;
FILE* output;

std::string compile(const std::string& file) {
  std::ifstream in(file);
  std::string source{std::istreambuf_iterator<char>(in), {}};
  auto includes = std::to_array<std::string>(
      {"-I" CUDA_HOME "/include", "-I" CUDA_HOME "/include/cccl", "-I" + file.substr(0, file.rfind('/'))});
  auto options =
      std::to_array<const char*>({"-arch=compute_90a", "-std=c++20", "-lineinfo", "--device-int128", "-default-device",
                                  "-w", includes[0].c_str(), includes[1].c_str(), includes[2].c_str()});
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source.c_str(), file.substr(file.rfind('/') + 1).c_str(), 0, nullptr, nullptr);
  bool ok = nvrtcCompileProgram(program, options.size(), options.data()) == NVRTC_SUCCESS;
  size_t size;
  ok ? nvrtcGetPTXSize(program, &size) : nvrtcGetProgramLogSize(program, &size);
  std::string text(size, '\0');
  ok ? nvrtcGetPTX(program, text.data()) : nvrtcGetProgramLog(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!ok) std::printf("%s\n", text.c_str()), std::exit(1);
  return text;
}

std::string output_so_far() {
  std::fflush(stdout);
  std::string text(lseek(fileno(output), 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(0, pread(fileno(output), text.data(), text.size(), 0)));
  return text;
}

// NVRTC calls cuInit, and the tests need a driver that nobody has touched.
std::string compile_in_child(const std::string& file) {
  output = std::tmpfile();
  std::fflush(stdout);
  if (fork() == 0) std::fputs(compile(file).c_str(), output), std::exit(0);
  int status;
  wait(&status);
  if (status != 0) std::exit(1);
  return output_so_far();
}

bool passes(const Test& test, const char* async, const char* seed, const char* lanes = "") {
  running_test = &test;
  output = std::tmpfile();
  std::fflush(stdout);
  if (fork() == 0) {
    dup2(fileno(output), 1), dup2(fileno(output), 2);
    setenv("PTXRUN_ASYNC", async, 1), setenv("PTXRUN_SEED", seed, 1), setenv("PTXRUN_LANES", lanes, 1);
    for (const char* name : {"PTXRUN_ARCH", "PTXRUN_DEVICES", "PTXRUN_SMS", "PTXRUN_QUIET", "PTXRUN_PTXAS",
                             "PTXRUN_DRIVER", "PTXRUN_MEMORY", "PTXRUN_POOLS"})
      unsetenv(name);
    alarm(120);
    if (CUcontext context; (test.flags & NoContext) == 0)
      OK(cuInit(0)), OK(cuDevicePrimaryCtxRetain(&context, 0)), OK(cuCtxSetCurrent(context));
    test.body();
    std::exit(0);
  }
  int status;
  wait(&status);
  if (status != 0)
    std::printf("FAILED %s (PTXRUN_ASYNC=%s PTXRUN_SEED=%s PTXRUN_LANES=%s, status %#x)\n%s", test.name.c_str(), async,
                seed, lanes, status, output_so_far().c_str());
  std::fclose(output);
  return status == 0;
}

}  // namespace

bool add_test(const char* file, std::string name, int flags, std::function<void()> body) {
  tests().push_back({file, name, flags, body});
  return true;
}

void failed(const char* file, int line, const std::string& what) {
  std::printf("%s:%d: %s\n", std::strrchr(file, '/') + 1, line, what.c_str());
  std::exit(1);
}

bool printed(const char* text) { return output_so_far().find(text) != std::string::npos; }
const std::string& ptx() { return compiled[running_test->file]; }

CUmodule module() {
  static CUmodule loaded;
  if (loaded == nullptr) OK(cuModuleLoadData(&loaded, ptx().c_str()));
  return loaded;
}

CUfunction kernel(const char* name) {
  CUfunction f;
  OK(cuModuleGetFunction(&f, module(), name));
  return f;
}

CUfunction hand_written(const std::string& body, const char* target, const char* version) {
  std::string text = std::string(".version ") + version + "\n.target " + target +
                     "\n.address_size 64\n.visible .entry k(.param .u64 p) {\n" +
                     ".reg .b32 r<8>; .reg .b64 d<4>; .reg .pred q<4>;\nld.param.u64 d0, [p];\n" + body + "\n}\n";
  CUmodule m;
  CUfunction f = nullptr;
  if (cuModuleLoadData(&m, text.c_str()) == CUDA_SUCCESS) cuModuleGetFunction(&f, m, "k");
  return f;
}

u64 random_bits() {
  static u64 state = 88172645463325252;
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}

int main(int argc, char** argv) {
  int passed = 0, failures = 0;
  for (const Test& test : tests()) {
    if (argc > 1 && (test.file.substr(test.file.rfind('/') + 1) + " " + test.name).find(argv[1]) == std::string::npos)
      continue;
    if (!compiled.contains(test.file)) compiled[test.file] = compile_in_child(test.file);
    bool ok = passes(test, "late", "") &&
              ((test.flags & OnlyDefault) != 0 ||
               (passes(test, "early", "") && passes(test, "late", "7") && passes(test, "late", "", "apart")));
    ++(ok ? passed : failures);
  }
  std::printf("%d passed, %d failed\n", passed, failures);
  return failures == 0 && passed > 0 ? 0 : 1;
}
