# Settings for building tirpp's own tests, examples and benchmarks. A project that uses tirpp gets none of them.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)
find_package(CUDAToolkit 12)

# The tests spend their time compiling, and the library its time running, so only that is optimized.
option(TIRPP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(TIRPP_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      $<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,tirpp_prebuilt>,-O1,-O0>)
  add_link_options(-fsanitize=address,undefined)
endif()

# Runs a test's command under TIRPP_TEST_LAUNCHER, as the environment has it when the test runs, and away from the
# user's cache.
set(launcher env TIRPP_CACHE_DIR=${PROJECT_BINARY_DIR}/cache TIRPP_CACHE_SIZE= sh -c "exec $TIRPP_TEST_LAUNCHER \"$@\"" sh)
