# Two files that each hold all the library's bodies, one header-only and one by TIRPP_IMPLEMENTATION, must link: as one
# program, and as two shared libraries that hide their symbols.
foreach(part header_only implementation)
  add_library(${part}_object OBJECT ${part}.cpp)
  target_link_libraries(${part}_object PUBLIC tirpp::tirpp)
  target_compile_options(${part}_object PRIVATE -O0)
  set_target_properties(${part}_object PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                                  VISIBILITY_INLINES_HIDDEN ON)
  add_library(shared_${part} SHARED)
  target_link_libraries(shared_${part} PRIVATE ${part}_object)
endforeach()
if(CUDAToolkit_FOUND)
  target_include_directories(header_only_object SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
add_executable(header_only)
target_link_libraries(header_only PRIVATE header_only_object implementation_object)
add_test(NAME packaging.header_only COMMAND ${launcher} $<TARGET_FILE:header_only>)

target_link_libraries(shared_header_only PRIVATE shared_implementation)
file(CONFIGURE OUTPUT empty.cpp CONTENT "// main is in a library.\n")
add_executable(two_libraries ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(two_libraries PRIVATE shared_header_only)
add_test(NAME packaging.two_libraries COMMAND ${launcher} $<TARGET_FILE:two_libraries>)

add_executable(kernel_file kernel_file.cpp)
target_link_libraries(kernel_file PRIVATE implementation_object)
target_compile_options(kernel_file PRIVATE -O0)
target_compile_definitions(kernel_file PRIVATE TIRPP_PREBUILT PACKAGE_MAJOR=${PROJECT_VERSION_MAJOR}
                           PACKAGE_MINOR=${PROJECT_VERSION_MINOR} PACKAGE_PATCH=${PROJECT_VERSION_PATCH})
add_test(NAME packaging.kernel_file COMMAND ${launcher} $<TARGET_FILE:kernel_file>)
add_test(NAME packaging.implementation COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DROOT=${PROJECT_SOURCE_DIR}/include
                                               -P ${CMAKE_CURRENT_SOURCE_DIR}/implementation.cmake)

foreach(way installed subdirectory git archive)
  set(options -DLENT_BODIES=$<TARGET_FILE:tirpp_prebuilt>)
  if(way STREQUAL installed AND CUDAToolkit_FOUND)
    list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
    list(APPEND options -DCUDA_HEADERS=${cuda_headers})
  endif()
  add_test(NAME packaging.${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way} ${options})
  set_tests_properties(packaging.${way} PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endforeach()

add_test(NAME packaging.layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include/tirpp -P
                                       ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

if(CUDAToolkit_NVCC_EXECUTABLE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  foreach(name with_cuda before_cuda)
    add_test(NAME packaging.nvcc_${name}
             COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -Werror all-warnings -Xcompiler -fsyntax-only -ccbin ${CMAKE_CXX_COMPILER}
                     -I ${PROJECT_SOURCE_DIR}/include -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${name}.o)
  endforeach()
  set_tests_properties(packaging.nvcc_with_cuda PROPERTIES COST 100)
else()
  tirpp_skip_test(packaging.nvcc "it needs nvcc and g++")
endif()
