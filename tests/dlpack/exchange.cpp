// tirpp's side of numpy_test.py. Each function gives null, or the text of an error.
#include <cstdint>
#include <string>
#include <string_view>
#include <tirpp/dlpack.hpp>
#include <tirpp/tirpp.hpp>

namespace {

namespace tp = tirpp;

constexpr auto increment = tp::kernel("increment(x)", [](const tp::Strided<float, "m", "n">& x) {
  const auto [j, i] = tp::cta_id(x.extent(1), x.extent(0));
  x(i, j) += 1;
});

template <class Action>
const char* attempt(Action action) try {
  action();
  return nullptr;
} catch (const tp::Error& error) {
  static std::string message;
  return (message = error.what()).c_str();
}

template <class Given>
const char* increment_in(const Given& given) {
  return attempt([&] {
    const auto x = tp::from_dlpack<float>(given);
    tp::compile(increment, x.device())(x);
    x.device().synchronize();
  });
}

/// Takes `given` as the one of `Types` that has this name, and gives it back.
template <class... Types>
void pass_as(std::string_view name, DLManagedTensorVersioned* given, DLManagedTensorVersioned** result) {
  const auto pass = [&]<class T>(T* /*type*/) {
    if ((std::is_const_v<T> ? "const " : "") + tp::dtype_of<T>.name() == name)
      *result = tp::to_dlpack(tp::from_dlpack<T>(given));
  };
  (pass(static_cast<Types*>(nullptr)), ...);
}

}  // namespace

extern "C" {

const char* increment_versioned(DLManagedTensorVersioned* given) { return increment_in(given); }
const char* increment_legacy(DLManagedTensor* given) { return increment_in(given); }
const char* increment_borrowed(const DLTensor* given) { return increment_in(*given); }

const char* pass_through(const char* type, DLManagedTensorVersioned* given, DLManagedTensorVersioned** result) {
  return attempt([&] {
    pass_as<bool, std::int8_t, std::uint16_t, int, std::uint64_t, tp::f16, float, const float, double>(type, given,
                                                                                                       result);
  });
}

/// Two columns of a new tensor that counts from 0 to 5, on the last GPU or the simulator.
const char* export_columns(bool on_gpu, DLManagedTensorVersioned** result) {
  return attempt([&] {
    const tp::Device device = on_gpu ? tp::Device::cuda(tp::Device::cuda_count() - 1) : tp::Device::simulator();
    *result = tp::to_dlpack(tp::Tensor<float>(device, {2, 3}, {0, 1, 2, 3, 4, 5}).view({2, 2}, {3, 1}, 1));
  });
}

const char* copy_out(const DLTensor* given, float* values) {
  return attempt([&] { std::ranges::copy(tp::from_dlpack<const float>(*given).to_vector(), values); });
}

int gpu_count() { return tp::Device::cuda_count(); }
}
