# The emulator's own tests. `ptxrun` builds the library itself, so that it needs no build of tirpp.
if(NOT TARGET CUDA::cuda_driver OR CUDAToolkit_VERSION VERSION_LESS 13)
  add_test(NAME emulator COMMAND sh -c "echo 'SKIPPED: emulator: it needs CUDA 13'; test -z \"$TIRPP_REQUIRE_CUDA\" && exit 77")
  set_tests_properties(emulator PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

# Writes `unit`, which includes the files that match, so that their headers are read once.
function(include_all unit)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(JOIN files "\"  // NOLINT\n#include \"" lines)
  file(CONFIGURE OUTPUT ${unit} CONTENT "#include \"@lines@\"  // NOLINT\n" @ONLY)
endfunction()

include_all(tests.cpp tests/*.cpp tests/*.cu)
add_executable(emulator_tests ${CMAKE_CURRENT_BINARY_DIR}/tests.cpp)
cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH cuda_home)
target_compile_definitions(emulator_tests PRIVATE CUDA_HOME="${cuda_home}")
target_include_directories(emulator_tests SYSTEM PRIVATE ${cuda_home}/include/cccl)
# The host's answers are the reference, so each operation rounds once, and in the mode that is set.
target_compile_options(emulator_tests PRIVATE -O0 -fno-strict-aliasing -frounding-math -ffp-contract=off)
target_link_libraries(emulator_tests PRIVATE CUDA::cuda_driver CUDA::nvrtc Threads::Threads ${CMAKE_DL_LIBS})
add_test(NAME emulator COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/ptxrun $<TARGET_FILE:emulator_tests>)

# Only for clang-tidy.
include_all(library.cpp src/*.cpp)
add_library(emulator_to_tidy OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/library.cpp)
target_include_directories(emulator_to_tidy SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
