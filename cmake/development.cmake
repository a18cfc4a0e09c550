# Settings for building tirpp's own tests, examples and benchmarks. A project that uses tirpp gets none of them.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)
find_package(CUDAToolkit 12)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)

option(TIRPP_UNITY "Compile each folder of tests as one file, which takes less than half as long" OFF)
include(${CMAKE_CURRENT_LIST_DIR}/gather.cmake)

# What needs DLPack's header is built only when it is asked for. `./dev` installs the header first.
set(DLPACK_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/build/dlpack CACHE PATH "The folder that has dlpack/dlpack.h")
add_library(dlpack_header INTERFACE)
target_include_directories(dlpack_header SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

# The tests spend their time compiling, and the library its time running, so only that is optimized. The few cases that
# start threads would not repay even that.
set(TIRPP_SANITIZE "" CACHE STRING "The sanitizers to build with: address,undefined or thread")
if(TIRPP_SANITIZE)
  set(level -O1)
  if(TIRPP_SANITIZE STREQUAL "thread")
    set(level -O0)
  endif()
  add_compile_options(-fsanitize=${TIRPP_SANITIZE} -fno-sanitize-recover=all
                      $<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,tirpp_prebuilt>,${level},-O0>)
  add_link_options(-fsanitize=${TIRPP_SANITIZE})
endif()

# Runs a test's command under TIRPP_TEST_LAUNCHER, as the environment has it when the test runs, and away from the
# user's cache.
set(launcher env TIRPP_CACHE_DIR=${PROJECT_BINARY_DIR}/cache TIRPP_CACHE_SIZE= sh -c "exec $TIRPP_TEST_LAUNCHER \"$@\"" sh)

# A test that cannot run in this build.
function(tirpp_skip_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: ${name}: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endfunction()
