#include <tirpp/tirpp.hpp>

#include "kernels.hpp"

int main() {
  const tirpp::Device device = tirpp::Device::automatic();
  const tirpp::Tensor<int> x(device, {3}, {1, 2, 3});
  const tirpp::Tensor<int> y(device, {3});
  tirpp::compile(scale<32, 2>, device)(x, y);
  return y.to_vector() == std::vector{2, 4, 6} ? 0 : 1;
}
