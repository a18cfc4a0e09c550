// Tensors from and to other libraries, through DLPack and with no copy. It needs DLPack's own header, of version 1.
// Memory on the host belongs to the simulator. DLPack names no stream, so nothing here waits or orders any work.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/runtime/tensor.hpp"

#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1
#error "<tirpp/dlpack.hpp> needs a <dlpack/dlpack.h> of version 1"
#endif

namespace tirpp {
namespace detail {

template <class... Why>
[[noreturn]] void refuse_dlpack(Span span, const Why&... why) {
  throw LaunchError(span, concat("the DLPack tensor ", why...));
}

inline Device device_of(DLDevice device, Span span) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return Device::simulator();
    case kDLCUDA:
    case kDLCUDAManaged: return Device::cuda(device.device_id, span);
    default:
      refuse_dlpack(span, "is on a device of type ", static_cast<int>(device.device_type),
                    ", but it must be on a CUDA GPU or the host");
  }
}

inline Array borrow_dlpack(const DLTensor& given, DataType wanted, Span span) {
  if (const auto dtype = std::bit_cast<DataType>(given.dtype); dtype != wanted)
    refuse_dlpack(span, "must hold ", wanted.name(), ", but holds ", dtype.name());
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    refuse_dlpack(span, "has ", given.ndim, " dimensions, and no shape of that rank");
  const std::span shape(given.shape, given.ndim);
  // Before version 1.2, a compact tensor could leave its strides out.
  std::vector<std::int64_t> strides(given.strides, given.strides != nullptr ? given.strides + given.ndim : nullptr);
  const bool empty = std::ranges::count(shape, 0) > 0;
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (strides[d] >= 0) continue;
    if (!empty && shape[d] > 1)
      refuse_dlpack(span, "has the strides (", join(strides), "), but none may be negative; pass a compact copy");
    strides[d] = 0;
  }
  const std::byte* first = given.data != nullptr ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  return Array::borrow(device_of(given.device, span), wanted, first, shape, strides, span);
}

template <class Managed>
Array adopt_dlpack(Managed* given, DataType wanted, bool writable, Span span) {
  if (given == nullptr) refuse_dlpack(span, "is a null pointer");
  const std::shared_ptr<Managed> owner(given, [](Managed* ended) {
    if (ended->deleter != nullptr) ended->deleter(ended);
  });
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    // Of another major version, only the deleter may be read.
    if (given->version.major != DLPACK_MAJOR_VERSION)
      refuse_dlpack(span, "is of version ", given->version.major, '.', given->version.minor, ", but it must be 1.x");
    if (writable && (given->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0)
      refuse_dlpack(span, "is read-only; take it with from_dlpack<const T>");
  }
  Array array = borrow_dlpack(given->dl_tensor, wanted, span);
  array.owner = {owner, array.data};
  return array;
}

inline DLManagedTensorVersioned* lend_dlpack(const Array& array, bool writable) {
  struct Loan {
    Array array;
    DLManagedTensorVersioned managed{};
  };
  const cuda::Gpu* gpu = DeviceAccess::gpu(array.device);
  auto* loan = new Loan{array};
  loan->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  loan->managed.manager_ctx = loan;
  loan->managed.deleter = [](DLManagedTensorVersioned* ended) { delete static_cast<Loan*>(ended->manager_ctx); };
  loan->managed.flags = writable ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
  loan->managed.dl_tensor = {array.size > 0 ? array.data : nullptr,
                             gpu != nullptr ? DLDevice{kDLCUDA, gpu->ordinal} : DLDevice{kDLCPU, 0},
                             static_cast<std::int32_t>(array.shape.size()),
                             std::bit_cast<DLDataType>(array.dtype),
                             loan->array.shape.data(),
                             loan->array.strides.data(),
                             0};
  return &loan->managed;
}

}  // namespace detail

/// Takes over `given`. Its deleter is called once: when the last copy or view of the result ends, or at once if this
/// throws `LaunchError`, for another element type, a negative stride, or read-only memory and a `T` that is not const.
template <Element T>
Tensor<T> from_dlpack(DLManagedTensorVersioned* given, Span span = Span::here()) {
  return Tensor<T>(detail::adopt_dlpack(given, dtype_of<T>, !std::is_const_v<T>, span));
}

/// The same, for the form that came before version 1.
template <Element T>
Tensor<T> from_dlpack(DLManagedTensor* given, Span span = Span::here()) {
  return Tensor<T>(detail::adopt_dlpack(given, dtype_of<T>, !std::is_const_v<T>, span));
}

/// Borrows the memory of `given`, which stays the caller's.
template <Element T>
Tensor<T> from_dlpack(const DLTensor& given, Span span = Span::here()) {
  return Tensor<T>(detail::borrow_dlpack(given, dtype_of<T>, span));
}

/// Shares `tensor`, as a copy of it would, until the result's deleter is called. A const `T` is marked read-only.
template <Element T>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(const Tensor<T>& tensor) {
  return detail::lend_dlpack(array_of(tensor), !std::is_const_v<T>);
}

}  // namespace tirpp
