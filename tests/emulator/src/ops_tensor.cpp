// Tensor maps: their rules, the rows that a box covers, and the instructions that edit them in a kernel.
#include "async.hpp"
#include "tensormap.hpp"

namespace ptxrun {

Type TensorMap::element_type() const {
  static constexpr auto element_types =
      std::to_array<Type>({U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32, TF32, TF32});
  return type < std::size(element_types) ? element_types[type] : NoType;
}

std::string TensorMap::problem() const {
  if (last_dimension > 4) return "the rank must be from 1 to 5";
  if (element_type() == NoType) return format("data type %u does not exist on this device", type);
  if (interleave > CU_TENSOR_MAP_INTERLEAVE_32B) return "invalid interleave";
  if (swizzle > CU_TENSOR_MAP_SWIZZLE_128B) return format("swizzle mode %u does not exist on this device", swizzle);
  if (fill > 1 || (fill != 0 && !is_float(element_type()))) return "NaN fill needs a floating-point type";
  u32 align = interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
  if (interleave != 0 && last_dimension < 2) return "interleaving needs rank 3 or more";
  if (align == 32 && swizzle != CU_TENSOR_MAP_SWIZZLE_32B) return "32-byte interleaving needs the 32-byte swizzle";
  if (address % align != 0) return format("globalAddress %#lx must be %u-byte aligned", address, align);
  for (int i = 0; i <= last_dimension; ++i) {
    if (sizes[i] == 0 || sizes[i] > u64(1) << 32)
      return format("globalDim[%d] = %lu must be from 1 to 2^32", i, sizes[i]);
    if (i != 0 && (strides[i - 1] % align != 0 || strides[i - 1] >> 40 != 0))
      return format("globalStrides[%d] = %lu must be a multiple of %u below 2^40", i - 1, strides[i - 1], align);
    if (box[i] == 0 || box[i] > 256) return format("boxDim[%d] = %u must be from 1 to 256", i, box[i]);
    if (steps[i] == 0 || steps[i] > 8) return format("elementStrides[%d] must be from 1 to 8", i);
  }
  u32 inner = box[0] * bytes_of(element_type());
  if (interleave == 0 && inner % 16 != 0)
    return format("the box's inner dimension, %u bytes, must be a multiple of 16", inner);
  if (interleave == 0 && swizzle != 0 && inner > swizzle_bytes())
    return format("the box's inner dimension, %u bytes, exceeds the %u-byte swizzle", inner, swizzle_bytes());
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
  if (space_of_generic(at) != Space::Global && space_of_generic(at) != Space::Param)
    w.illegal(l, "a tensor map must be in global, constant or parameter memory (is __grid_constant__ missing?)");
  TensorMap m;
  std::memcpy(&m, w.resolve(Space::Generic, at, sizeof(CUtensorMap), 64, Read, l), sizeof m);
  if (std::string problem = m.problem(); !problem.empty()) w.illegal(l, "invalid tensor map: " + problem);
  int rank = coordinates.size();
  if (m.last_dimension + 1 != rank)
    w.illegal(l, format("a %dd copy with a tensor map of rank %d", rank, m.last_dimension + 1));

  Transfer t;
  t.type = m.element_type();
  s64 size = bytes_of(t.type);
  std::array<s64, 5> origin;
  t.row_bytes = m.box[0] * size;
  t.swizzle_bytes = m.swizzle_bytes();
  t.fill = m.fill != 0 ? 0x7FF77FF7 : 0;
  if (m.interleave != 0 || (m.swizzle != 0 && t.row_bytes != t.swizzle_bytes))
    w.fault(l, CUDA_ERROR_NOT_SUPPORTED,
            "ptxrun does not model interleaved layouts, or a box narrower than its swizzle");
  std::array<u64, 5> counts;
  u64 rows = 1;
  for (int i = 0; i < rank; ++i) {
    origin[i] = s32(w.get(coordinates[i], l));
    if (access == Write && origin[i] < 0) w.illegal(l, "a tensor store cannot start at a negative coordinate");
    if (i != 0) rows *= counts[i] = (m.box[i] + m.steps[i] - 1) / m.steps[i];
  }
  if (origin[0] * size % 16 != 0)
    w.illegal(l, format("the innermost coordinate, %ld, must be a multiple of 16 bytes", origin[0]));
  if (rows * t.row_bytes > settings().shared_opt_in()) w.illegal(l, "the box is larger than shared memory");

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

void replace_field(Decoder& d) {
  enum : u8 { Base, Rank, Box, Size, Stride, Step, ElementType, Interleave, Swizzle, Fill };
  d.needs_target(90, true);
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
        case Rank: m.last_dimension = small; break;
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

void tensor_map(Decoder& d) {
  if (d.choose({"replace", "cp_fenceproxy"}) == 0) return replace_field(d);
  d.needs_target(90);
  d.choose({"tensormap::generic"}), d.choose({"sync"}), d.choose({"aligned"}), d.ordering();
  d.require(d.space() == Space::Global && d.space() == Space::Shared, "expected .global.shared::cta");
  Address to = d.address(Space::Global), from = d.address(Space::Shared);
  u32 bytes = d.immediate(128, 128);
  d.emit([=](Warp& w) {
    if (!w.converge()) return;
    int l = first_lane(w.mask);
    std::memcpy(w.resolve(to.space, w.address(to, l), bytes, 64, Write, l),
                w.resolve(from.space, w.address(from, l), bytes, 64, Read, l), bytes);
  });
}

const Opcodes tensor_opcodes{{"tensormap", tensor_map}};

}  // namespace
}  // namespace ptxrun
