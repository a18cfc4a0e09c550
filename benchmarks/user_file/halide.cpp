// saxpy.cpp, in Halide.
#include <Halide.h>

int main() {
  Halide::Param<float> a;
  Halide::ImageParam x(Halide::Float(32), 1), y(Halide::Float(32), 1);
  Halide::Var i, cta, thread;
  Halide::Func saxpy;
  saxpy(i) = a * x(i) + y(i);
  saxpy.gpu_tile(i, cta, thread, 128, Halide::TailStrategy::GuardWithIf);

  float xs[] = {1, 2, 3}, ys[] = {10, 20, 30};
  a.set(2);
  x.set(Halide::Buffer<float>(xs));
  y.set(Halide::Buffer<float>(ys));
  Halide::Buffer<float> out = saxpy.realize({3}, Halide::get_host_target().with_feature(Halide::Target::CUDA));
  out.copy_to_host();
  return out(0) == 12 && out(1) == 24 && out(2) == 36 ? 0 : 1;
}
