# Writes the cases that witness.py gives to Apache TVM. Only `./dev test tvm` builds it.
file(GLOB groups CONFIGURE_DEPENDS *_cases.cpp)
add_executable(tvm_cases EXCLUDE_FROM_ALL main.cpp ${groups})
target_link_libraries(tvm_cases PRIVATE tirpp::prebuilt)
set_target_properties(tvm_cases PROPERTIES UNITY_BUILD ON UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE")
target_compile_options(tvm_cases PRIVATE -O0)
