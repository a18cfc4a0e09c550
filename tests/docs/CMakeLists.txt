# The code of the README and of docs/, as tests in one source. A page may use a kernel of the README, or of a page
# whose name comes earlier in the alphabet.
file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/docs/*.md)
list(PREPEND pages README.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
add_custom_command(
  OUTPUT pages.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DPAGES=${pages}" -DOUTPUT=pages.cpp -P
          ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
  DEPENDS extract.cmake ${files} ../packaging/consumer/deployed.c ${PROJECT_SOURCE_DIR}/include/tirpp/detail/arith/rules.hpp
  VERBATIM)

# A page may show a value and not use it, and reuse a name. clang-tidy does not read it.
add_library(pages OBJECT ${CMAKE_CURRENT_BINARY_DIR}/pages.cpp)
target_include_directories(pages PRIVATE ..)
target_compile_options(pages PRIVATE -O0 -Wno-unused -Wno-shadow)
target_link_libraries(pages PRIVATE tirpp::prebuilt doctest::doctest)
set_target_properties(pages PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(tirpp_tests PRIVATE pages)

set(command ${launcher} $<TARGET_FILE:tirpp_tests> --source-file=*.md)
add_test(NAME docs COMMAND ${command})
add_test(NAME docs.cuda COMMAND ${command} --cuda)
set_tests_properties(docs docs.cuda PROPERTIES FAIL_REGULAR_EXPRESSION " 0 passed")
set_tests_properties(docs.cuda PROPERTIES SKIP_RETURN_CODE 77)
