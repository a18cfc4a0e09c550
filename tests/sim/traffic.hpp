// A kernel's memory traffic as the report counts it, held against an emulator's own count where there is one.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "devices.hpp"

namespace test {

struct Traffic {
  std::int64_t bytes = 0;
  std::int64_t sectors = 0;
  std::int64_t conflicts = 0;

  friend bool operator==(const Traffic&, const Traffic&) = default;
  friend doctest::String toString(const Traffic& own) {
    return tp::detail::concat(own.bytes, " bytes, ", own.sectors, " sectors, ", own.conflicts, " conflicts").c_str();
  }
};

/// What the ptxrun emulator prints for the launches of `action`, given PTXRUN_STATS.
inline Traffic emulated_traffic(const std::function<void()>& action) {
  std::FILE* const log = std::tmpfile();
  REQUIRE(log != nullptr);
  const int saved = dup(STDERR_FILENO);
  dup2(fileno(log), STDERR_FILENO);
  CHECK_NOTHROW(action());
  std::fflush(stderr);
  dup2(saved, STDERR_FILENO);
  close(saved);
  std::string text(1 << 16, '\0');
  text.resize(std::fseek(log, 0, SEEK_SET) == 0 ? std::fread(text.data(), 1, text.size(), log) : 0);
  std::fclose(log);
  const auto total = [&](const std::string& name) {
    std::int64_t sum = 0;
    for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + 1))
      sum += std::stoll(text.substr(at + name.size()));
    return sum;
  };
  return {total("global_bytes="), total("global_sectors="), total("shared_replays=")};
}

/// The traffic of a kernel that takes float tensors of these shapes, and then `scalars`.
inline Traffic traffic(const tp::ir::PrimFunc& kernel, const std::vector<std::vector<int>>& shapes,
                       const std::vector<tp::AnyArgument>& scalars = {}) {
  const auto arguments = [&](const tp::Device& on) {
    std::vector<tp::AnyArgument> all;
    all.reserve(shapes.size() + scalars.size());
    for (const auto& shape : shapes) all.emplace_back(tp::Tensor<float>(on, shape));
    all.insert(all.end(), scalars.begin(), scalars.end());
    return all;
  };
  const tp::Report report = tp::simulate({.optimized = true}, kernel, arguments(tp::Device::simulator()));
  const Traffic counted{report.global_bytes(), report.global_sectors(), report.bank_conflicts()};
  if (device().is_simulator()) return counted;
  if (std::getenv("PTXRUN_STATS") == nullptr) {
    skip("it needs the emulator's counts, which PTXRUN_STATS=1 turns on");
  } else {
    CHECK(counted == emulated_traffic([&] {
            tp::compile(kernel, device())(arguments(device()));
            device().synchronize();
          }));
  }
  return counted;
}

}  // namespace test
