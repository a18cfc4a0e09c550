# Each example checks its own result, and so is a test too.
foreach(name demo gemm_ladder schedule_chain schedule_matmul schedule_softmax schedule_stencil testing)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE tirpp::prebuilt)
  add_test(NAME example.${name} COMMAND ${launcher} $<TARGET_FILE:${name}>)
endforeach()

# These share one program, which builds in a third of the time: `recipes histogram` runs that file's main.
set(recipes attention_backward cross_entropy gemm_int4 gemv_int4 grouped_gemm histogram layer_norm prefix_scan
            rms_norm schedule_conv2d)
foreach(name IN LISTS recipes)
  list(APPEND files ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp)
  string(APPEND calls "  if (name == \"${name}\") return examples_${name}_cpp::main();\n")
  add_test(NAME example.${name} COMMAND ${launcher} $<TARGET_FILE:recipes> ${name})
endforeach()
tirpp_gather(${CMAKE_CURRENT_BINARY_DIR}/recipes.hpp ${files})
file(CONFIGURE OUTPUT recipes.cpp @ONLY CONTENT [[#include "recipes.hpp"
int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
@calls@  std::cerr << "give one of @recipes@\n";
  return 2;
}
]])
add_executable(recipes ${CMAKE_CURRENT_BINARY_DIR}/recipes.cpp)
target_link_libraries(recipes PRIVATE tirpp::prebuilt)
set_target_properties(recipes PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # clang-tidy reads them with the other examples.

find_package(doctest REQUIRED)
target_link_libraries(testing PRIVATE doctest::doctest)

# `./dev gpu examples` runs these two, which need the CUDA runtime and a GPU, or PyTorch.
add_library(swiglu MODULE EXCLUDE_FROM_ALL pytorch/swiglu.cpp)
target_link_libraries(swiglu PRIVATE tirpp::prebuilt dlpack_header)
if(CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_custom_command(
    OUTPUT beside_cuda.o
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -ccbin ${CMAKE_CXX_COMPILER}
            -DTIRPP_PREBUILT -I ${PROJECT_SOURCE_DIR}/include -MD -MF beside_cuda.d -c
            ${CMAKE_CURRENT_SOURCE_DIR}/beside_cuda.cu -o beside_cuda.o
    DEPENDS beside_cuda.cu
    DEPFILE beside_cuda.d)
  add_executable(beside_cuda beside_cuda.o)
  set_target_properties(beside_cuda PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(beside_cuda PRIVATE tirpp::prebuilt CUDA::cublas CUDA::cudart_static)
endif()

if(MPI_CXX_FOUND)
  add_executable(mpi mpi.cpp)
  target_link_libraries(mpi PRIVATE tirpp::prebuilt MPI::MPI_CXX)
  add_test(NAME example.mpi COMMAND ${MPIEXEC_EXECUTABLE} -n 3 ${launcher} $<TARGET_FILE:mpi>)
  # For Open MPI: any user, more processes than cores, and no network.
  set(open_mpi OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
               OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated)
  set_tests_properties(example.mpi PROPERTIES ENVIRONMENT "${open_mpi}" TIMEOUT 120)
else()
  tirpp_skip_test(example.mpi "it needs MPI")
endif()
