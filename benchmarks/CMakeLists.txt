add_executable(compile_time compile_time.cpp)
target_link_libraries(compile_time PRIVATE tirpp::prebuilt)

add_executable(host_costs host_costs.cpp)
target_link_libraries(host_costs PRIVATE tirpp::prebuilt)
add_dependencies(host_costs mock_driver)
if(CUDAToolkit_FOUND)
  add_test(NAME runtime.allocations COMMAND host_costs allocations)
  set_tests_properties(runtime.allocations PROPERTIES ENVIRONMENT TIRPP_CACHE_SIZE=0
                       ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:mock_driver>)
endif()

add_executable(scaling EXCLUDE_FROM_ALL scaling.cpp)
target_link_libraries(scaling PRIVATE tirpp::prebuilt)

add_executable(inlining inlining.cpp)
target_link_libraries(inlining PRIVATE tirpp::prebuilt)

# The ready kernels behind C functions, for gpu/bandwidth.py to call on PyTorch's tensors.
add_library(ready_kernels MODULE gpu/ready_kernels.cpp)
target_link_libraries(ready_kernels PRIVATE tirpp::prebuilt)

# The same for simulator.py, which times the simulator beside Triton's interpreter.
add_library(simulated_kernels MODULE EXCLUDE_FROM_ALL simulated_kernels.cpp)
target_link_libraries(simulated_kernels PRIVATE tirpp::prebuilt)
