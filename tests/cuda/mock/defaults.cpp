// Whatever driver.cpp does not define succeeds, and does nothing.
#include "log.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"

#define SUCCEED(name, result, ...)                    \
  extern "C" [[gnu::weak]] result name(__VA_ARGS__) { \
    ++mock_log.others;                                \
    return 0;                                         \
  }
TIRPP_DRIVER_FUNCTIONS(SUCCEED)
