# clang-tidy reads the tests and the examples gathered into one file, and the library's bodies through the header-only
# test. tidy/covered is a pattern for the sources that `./dev lint` need not read again.
file(GLOB gathered CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/*/*_test.cpp tests/dlpack/*.cpp examples/*.cpp
     examples/pytorch/*.cpp benchmarks/gpu/*.cpp benchmarks/sass/*.cpp benchmarks/user_file/saxpy.cpp)
list(REMOVE_ITEM gathered examples/testing.cpp) # It configures doctest before including it.
if(NOT MPI_CXX_FOUND)
  list(REMOVE_ITEM gathered examples/mpi.cpp)
endif()
list(JOIN gathered "|/" covered)
file(CONFIGURE OUTPUT tidy/covered CONTENT "/prebuilt/|/unity/|packaging/implementation|/${covered}")

list(TRANSFORM gathered PREPEND ${PROJECT_SOURCE_DIR}/)
tirpp_gather(${PROJECT_BINARY_DIR}/tidy/all.cpp ${gathered})
add_library(sources_to_tidy OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/tidy/all.cpp)
target_link_libraries(sources_to_tidy PRIVATE tirpp::prebuilt dlpack_header $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
target_include_directories(sources_to_tidy PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(sources_to_tidy PRIVATE TIRPP_TESTS_FOLDER="")
target_include_directories(sources_to_tidy SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
