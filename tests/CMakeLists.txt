find_package(doctest REQUIRED)

# One program holds every case. Its folders mirror include/tirpp.
file(GLOB cases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
set(TIRPP_TEST_FILES "" CACHE STRING "The only files of cases to build, such as sim/races_test.cpp, if not all")
if(TIRPP_TEST_FILES)
  set(cases ${TIRPP_TEST_FILES})
endif()
if(TIRPP_UNITY AND TIRPP_SANITIZE)
  # As one file, what the cases share is instrumented once. It compiles beside the library, which is one file too.
  set(sources ${PROJECT_BINARY_DIR}/unity/all.cpp)
  list(TRANSFORM cases PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
  tirpp_gather(${sources} ${files})
elseif(TIRPP_UNITY)
  list(TRANSFORM cases REPLACE "/.*" "" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(unit ${PROJECT_BINARY_DIR}/unity/${folder}.cpp)
    set(files ${cases})
    list(FILTER files INCLUDE REGEX ^${folder}/)
    list(TRANSFORM files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
    tirpp_gather(${unit} ${files})
    list(APPEND sources ${unit})
    # Only the folders that sweep many values in their own code run long enough to repay optimizing.
    if(NOT folder MATCHES "^(arith|cuda|fuzz|kernels|support)$")
      set_property(SOURCE ${unit} PROPERTY COMPILE_OPTIONS -O0)
    endif()
  endforeach()
else()
  set(sources ${cases})
endif()
# The library's objects come first, so that the linker keeps their optimized copies of inline functions.
add_executable(tirpp_tests $<TARGET_OBJECTS:tirpp_prebuilt> main.cpp schedule/programs.cpp ${sources})
target_include_directories(tirpp_tests PRIVATE .)
target_link_libraries(tirpp_tests PRIVATE tirpp::prebuilt doctest::doctest)
set_property(SOURCE runtime/autotune_test.cpp ${PROJECT_BINARY_DIR}/unity/runtime.cpp ${PROJECT_BINARY_DIR}/unity/all.cpp
             PROPERTY COMPILE_DEFINITIONS TIRPP_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
if(CUDAToolkit_FOUND)
  target_include_directories(tirpp_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# A libcuda.so.1 that runs nothing, in mock/ beside the test program.
add_library(mock_driver SHARED cuda/mock/driver.cpp cuda/mock/defaults.cpp)
target_link_libraries(mock_driver PRIVATE tirpp::tirpp)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock)
add_dependencies(tirpp_tests mock_driver)

include(register.cmake)
foreach(file IN LISTS cases)
  tirpp_register(${file})
endforeach()

# The tile fuzzer's seeds are for three generations, and only the emulator can be each of them. With two
# multiprocessors, a persistent CTA has several items.
if(TEST tile.fuzz.cuda)
  set_property(TEST tile.fuzz.cuda PROPERTY ENVIRONMENT PTXRUN_SMS=2)
  foreach(sm 75 80)
    add_test(NAME tile.fuzz.cuda.sm_${sm}
             COMMAND sh -c "echo $TIRPP_TEST_LAUNCHER | grep -q ptxrun && exec \"$@\" || exit 77" sh
                     ${launcher} $<TARGET_FILE:tirpp_tests> --source-file=*/tile/fuzz_test.cpp --cuda)
    set_tests_properties(tile.fuzz.cuda.sm_${sm} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "PTXRUN_ARCH=${sm};PTXRUN_SMS=2")
  endforeach()
endif()

# For dlpack/numpy_test.py, which `./dev test dlpack` runs.
add_library(dlpack_exchange MODULE EXCLUDE_FROM_ALL dlpack/exchange.cpp)
target_link_libraries(dlpack_exchange PRIVATE tirpp::prebuilt dlpack_header)

if(NOT TIRPP_SANITIZE)
  add_subdirectory(docs)
  add_subdirectory(emulator)
  add_subdirectory(packaging)
endif()
add_subdirectory(must_not_compile)
add_subdirectory(tvm)
