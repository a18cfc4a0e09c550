# Each example checks its own result, and so is a test too.
foreach(name demo gemm_ladder saxpy schedule_chain schedule_matmul schedule_softmax schedule_stencil testing)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE tirpp::prebuilt)
  add_test(NAME example.${name} COMMAND ${launcher} $<TARGET_FILE:${name}>)
endforeach()

find_package(doctest REQUIRED)
target_link_libraries(testing PRIVATE doctest::doctest)
