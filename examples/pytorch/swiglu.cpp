// A kernel behind a C function, which swiglu.py calls on PyTorch's tensors and stream.
#include <map>
#include <mutex>
#include <string>
#include <tirpp/dlpack.hpp>
#include <tirpp/tirpp.hpp>

namespace {

namespace tp = tirpp;

constexpr auto swiglu_kernel =
    tp::kernel("swiglu(gate, up, out)", [](tp::Strided<const float, "m", "n"> gate,
                                           tp::Strided<const float, "m", "n"> up, tp::Buffer<float, "m", "n"> out) {
      const auto i = tp::cta_id(out.extent(0));
      for (auto j : tp::serial(tp::thread_id(128), out.extent(1), 128)) {
        out(i, j) = gate(i, j) / (1 + tp::exp(-gate(i, j))) * up(i, j);
      }
    });

/// The kernel, compiled once for each device.
tp::Executable swiglu_on(const tp::Device& device) {
  static std::mutex mutex;
  static std::map<std::string, tp::Executable> compiled;
  const std::scoped_lock lock(mutex);
  if (!compiled.contains(device.name())) compiled.emplace(device.name(), tp::compile(swiglu_kernel, device));
  return compiled.at(device.name());
}

}  // namespace

/// Gives null, or what went wrong.
extern "C" const char* swiglu(const DLManagedTensor* gate, const DLManagedTensor* up, const DLManagedTensor* out,
                              CUstream_st* stream) try {
  const auto result = tp::from_dlpack<float>(out->dl_tensor);
  swiglu_on(result.device())
      .on(stream)(tp::from_dlpack<const float>(gate->dl_tensor), tp::from_dlpack<const float>(up->dl_tensor), result);
  return nullptr;
} catch (const tp::Error& error) {
  static thread_local std::string message;
  return (message = error.what()).c_str();
}
