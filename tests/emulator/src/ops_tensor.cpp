// Tensor maps: their rules, the rows that a box covers, and the instructions that edit them in a kernel.
#include "async.hpp"
#include "tensormap.hpp"

namespace ptxrun {

Type TensorMap::elementType() const {
  static constexpr Type kElements[] = {U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32, TF32, TF32};
  return type < std::size(kElements) ? kElements[type] : NoType;
}

std::string TensorMap::problem() const {
  if (lastDimension > 4) return "the rank must be from 1 to 5";
  if (!elementType()) return format("data type %u does not exist on this device", type);
  if (interleave > CU_TENSOR_MAP_INTERLEAVE_32B) return "invalid interleave";
  if (swizzle > CU_TENSOR_MAP_SWIZZLE_128B) return format("swizzle mode %u does not exist on this device", swizzle);
  if (fill > 1 || (fill && !isFloat(elementType()))) return "NaN fill needs a floating-point type";
  u32 align = interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
  if (interleave && lastDimension < 2) return "interleaving needs rank 3 or more";
  if (align == 32 && swizzle != CU_TENSOR_MAP_SWIZZLE_32B) return "32-byte interleaving needs the 32-byte swizzle";
  if (address % align) return format("globalAddress %#lx must be %u-byte aligned", address, align);
  for (int i = 0; i <= lastDimension; ++i) {
    if (!sizes[i] || sizes[i] > u64(1) << 32) return format("globalDim[%d] = %lu must be from 1 to 2^32", i, sizes[i]);
    if (i && (strides[i - 1] % align || strides[i - 1] >> 40))
      return format("globalStrides[%d] = %lu must be a multiple of %u below 2^40", i - 1, strides[i - 1], align);
    if (!box[i] || box[i] > 256) return format("boxDim[%d] = %u must be from 1 to 256", i, box[i]);
    if (!steps[i] || steps[i] > 8) return format("elementStrides[%d] must be from 1 to 8", i);
  }
  u32 inner = box[0] * bytesOf(elementType());
  if (!interleave && inner % 16) return format("the box's inner dimension, %u bytes, must be a multiple of 16", inner);
  if (!interleave && swizzle && inner > swizzleBytes())
    return format("the box's inner dimension, %u bytes, exceeds the %u-byte swizzle", inner, swizzleBytes());
  return "";
}

TensorOperand::TensorOperand(Decoder& d, int rank) {
  const Expr& e = d.take();
  d.require(e.kind == Expr::Memory && e.items.size() == 2 && e.items[1].items.size() == size_t(rank),
            "expected [map, {coordinates}] with one coordinate per dimension");
  map = d.address(e.items[0], Space::Generic);
  for (const Expr& c : e.items[1].items) coordinates.push_back(d.src(c, S32));
}

Transfer TensorOperand::describe(Warp& w, int l, Access access) const {
  u64 at = w.address(map, l);
  if (spaceOfGeneric(at) != Space::Global && spaceOfGeneric(at) != Space::Param)
    w.illegal(l, "a tensor map must be in global, constant or parameter memory (is __grid_constant__ missing?)");
  TensorMap m;
  std::memcpy(&m, w.resolve(Space::Generic, at, sizeof(CUtensorMap), 64, Read, l), sizeof m);
  if (std::string problem = m.problem(); !problem.empty()) w.illegal(l, "invalid tensor map: " + problem);
  int rank = coordinates.size();
  if (m.lastDimension + 1 != rank)
    w.illegal(l, format("a %dd copy with a tensor map of rank %d", rank, m.lastDimension + 1));

  Transfer t;
  t.type = m.elementType();
  s64 size = bytesOf(t.type), origin[5];
  t.rowBytes = m.box[0] * size;
  t.swizzleBytes = m.swizzleBytes();
  t.fill = m.fill ? 0x7FF77FF7 : 0;
  if (m.interleave || (m.swizzle && t.rowBytes != t.swizzleBytes))
    w.fault(l, CUDA_ERROR_NOT_SUPPORTED,
            "ptxrun does not model interleaved layouts, or a box narrower than its swizzle");
  u64 counts[5], rows = 1;
  for (int i = 0; i < rank; ++i) {
    origin[i] = s32(w.get(coordinates[i], l));
    if (access == Write && origin[i] < 0) w.illegal(l, "a tensor store cannot start at a negative coordinate");
    if (i) rows *= counts[i] = (m.box[i] + m.steps[i] - 1) / m.steps[i];
  }
  if (origin[0] * size % 16)
    w.illegal(l, format("the innermost coordinate, %ld, must be a multiple of 16 bytes", origin[0]));
  if (rows * t.rowBytes > settings().sharedOptIn()) w.illegal(l, "the box is larger than shared memory");

  s64 first = std::max<s64>(origin[0], 0), last = std::min<s64>(origin[0] + m.box[0], m.sizes[0]);
  t.rows.resize(rows);
  for (u64 row = 0; row < rows; ++row) {
    u64 address = m.address + first * size, rest = row;
    bool inside = first < last;
    for (int i = 1; i < rank; rest /= counts[i++]) {
      u64 c = origin[i] + rest % counts[i] * m.steps[i];
      inside &= c < m.sizes[i];
      address += c * m.strides[i - 1];
    }
    u32 bytes = (last - first) * size;
    if (inside)
      t.rows[row] = {w.resolve(Space::Global, address, bytes, 1, access, l), u32((first - origin[0]) * size), bytes};
  }
  return t;
}

namespace {

void replaceField(Decoder& d) {
  enum { Base, Rank, Box, Size, Stride, Step, ElementType, Interleave, Swizzle, Fill };
  d.needsTarget(90, true);
  d.choose({"tile"}), d.choose({"b1024"});
  int field = d.choose({"global_address", "rank", "box_dim", "global_dim", "global_stride", "element_stride",
                        "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"});
  Address a = d.address(d.space());
  int i = field >= Box && field <= Step ? d.immediate(0, field == Stride ? 3 : 4) : 0;
  Operand value = d.src(d.type({field == Base || field == Stride ? B64 : B32}));
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      auto& m = *reinterpret_cast<TensorMap*>(w.resolve(a.space, w.address(a, l), sizeof(CUtensorMap), 64, Write, l));
      u64 v = w.get(value, l);
      u8 small = std::min<u64>(v, 255);
      switch (field) {
        case Base: m.address = v; break;
        case Rank: m.lastDimension = small; break;
        case Box: m.box[i] = v; break;
        case Size: m.sizes[i] = v; break;
        case Stride: m.strides[i] = v; break;
        case Step: m.steps[i] = small; break;
        case ElementType:
          m.type = v == 8 ? 10 : v == 9 || v == 10 ? v - 1 : small;
          break;  // PTX and cuda.h number these three differently
        case Interleave: m.interleave = small; break;
        case Swizzle: m.swizzle = small; break;
        default: m.fill = small;
      }
    }
  });
}

void tensorMap(Decoder& d) {
  if (d.choose({"replace", "cp_fenceproxy"}) == 0) return replaceField(d);
  d.needsTarget(90);
  d.choose({"tensormap::generic"}), d.choose({"sync"}), d.choose({"aligned"}), d.ordering();
  d.require(d.space() == Space::Global && d.space() == Space::Shared, "expected .global.shared::cta");
  Address to = d.address(Space::Global), from = d.address(Space::Shared);
  u32 bytes = d.immediate(128, 128);
  d.emit([=](Warp& w) {
    if (!w.converge()) return;
    int l = firstLane(w.mask);
    std::memcpy(w.resolve(to.space, w.address(to, l), bytes, 64, Write, l),
                w.resolve(from.space, w.address(from, l), bytes, 64, Read, l), bytes);
  });
}

const Opcodes opcodes{{"tensormap", tensorMap}};

}  // namespace
}  // namespace ptxrun
