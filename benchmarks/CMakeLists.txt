# tirpp's side of bench.py.
add_executable(host_costs host_costs.cpp)
target_link_libraries(host_costs PRIVATE tirpp::prebuilt)
add_dependencies(host_costs mock_driver)
if(CUDAToolkit_FOUND)
  add_test(NAME runtime.allocations COMMAND host_costs launch_off_heap 1)
  set_tests_properties(runtime.allocations PROPERTIES ENVIRONMENT TIRPP_CACHE_SIZE=0
                       ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:mock_driver>)
else()
  tirpp_skip_test(runtime.allocations "it needs the CUDA toolkit")
endif()

# The ready kernels behind C functions, for gpu/native.py to call on PyTorch's tensors.
add_library(ready_kernels MODULE gpu/ready_kernels.cpp)
target_link_libraries(ready_kernels PRIVATE tirpp::prebuilt)

# The ready kernels' machine code and launches, for sass/sass.py.
add_executable(ready_code sass/ready_code.cpp)
target_link_libraries(ready_code PRIVATE tirpp::prebuilt)
target_compile_options(ready_code PRIVATE -O0)

find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME benchmarks.gpu_run COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/benchmarks/gpu_run_test.py)
  set_tests_properties(benchmarks.gpu_run PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/gpu)
else()
  tirpp_skip_test(benchmarks.gpu_run "it needs Python 3.11")
endif()
