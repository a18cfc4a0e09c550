// One process for each GPU: mpirun -n 4 ./mpi. Each sums the squares of its own share, and MPI adds the sums.
// The processes share one cache, with no lock or order between them, and a later run compiles nothing.
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <numeric>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace {

namespace tp = tirpp;

constexpr auto sum_squares =
    tp::kernel("sum_squares(x, total)", [](tp::Buffer<const std::int64_t, "n"> x, tp::Buffer<std::int64_t, 1> total) {
      auto own = tp::local<std::int64_t>(0);
      for (auto i : tp::serial(tp::thread_id(256), x.extent(0), 256)) own += x(i) * x(i);
      tp::atomic_add(total(0), own);
    });

/// The GPU of this process's rank on its own machine, or the simulator if there is none.
tp::Device own_device() {
  MPI_Comm machine = MPI_COMM_NULL;
  int place = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &place);
  MPI_Comm_free(&machine);
  const int gpus = tp::Device::cuda_count();
  return gpus > 0 ? tp::Device::cuda(place % gpus) : tp::Device::simulator();
}

}  // namespace

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  constexpr std::int64_t share = 1000;
  std::vector<std::int64_t> values(share);
  std::iota(values.begin(), values.end(), rank * share + 1);
  const tp::Device device = own_device();
  const tp::Tensor<std::int64_t> own(device, {1});
  tp::compile(sum_squares, device)(tp::Tensor<std::int64_t>(device, {share}, values), own);

  std::int64_t total = own.to_vector()[0];
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  const std::int64_t n = ranks * share;
  const bool right = total == n * (n + 1) * (2 * n + 1) / 6;
  std::printf("rank %d of %d on %s: %s\n", rank, ranks, device.name().c_str(), right ? "right" : "WRONG");
  return right ? 0 : 1;
}
