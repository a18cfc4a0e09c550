# tirpp_export(<library> HEADER <file> KERNELS <name>=<expression>... ARCHITECTURES <number>...
#              [FAST_MATH] [LINE_INFO] [LIBRARIES <target>...])
#
# Adds a static library that has <name>_launch(), in <name>_launch.h, for each kernel. The expressions are C++, in the
# scope that HEADER leaves. They are compiled at build time by a program, <library>_exporter, which links LIBRARIES.
function(tirpp_export library)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FAST_MATH;LINE_INFO" HEADER "KERNELS;ARCHITECTURES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tirpp_export(${library}) does not take: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword HEADER KERNELS ARCHITECTURES)
    if("${arg_${keyword}}" STREQUAL "")
      message(FATAL_ERROR "tirpp_export(${library}) needs ${keyword}")
    endif()
  endforeach()
  cmake_path(ABSOLUTE_PATH arg_HEADER)

  set(targets "")
  foreach(architecture IN LISTS arg_ARCHITECTURES)
    # As CMAKE_CUDA_ARCHITECTURES and nvcc spell them.
    if(NOT architecture MATCHES "^(sm_)?([1-9][0-9]+|90a|[1-9][0-9][0-9][af])(-real|-virtual)?$")
      message(FATAL_ERROR "tirpp_export(${library}): \"${architecture}\" is no architecture; give numbers, as in 80 90 100a")
    endif()
    string(APPEND targets "tirpp::Target::named(\"sm_${CMAKE_MATCH_2}\"), ")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${library}_exported")
  set(calls "")
  set(sources "")
  set(headers "")
  foreach(kernel IN LISTS arg_KERNELS)
    if(NOT kernel MATCHES "^ *([A-Za-z_][A-Za-z0-9_]*) *=(.+)$")
      message(FATAL_ERROR "tirpp_export(${library}): \"${kernel}\" must be a name, '=' and an expression, in one argument")
    endif()
    if("${folder}/${CMAKE_MATCH_1}_launch.c" IN_LIST sources)
      message(FATAL_ERROR "tirpp_export(${library}) names two kernels \"${CMAKE_MATCH_1}\"")
    endif()
    string(APPEND calls "  tirpp::export_kernel((${CMAKE_MATCH_2}), \"${CMAKE_MATCH_1}\", tirpp_options);\n")
    list(APPEND sources "${folder}/${CMAKE_MATCH_1}_launch.c")
    list(APPEND headers "${folder}/${CMAKE_MATCH_1}_launch.h")
  endforeach()

  string(TOLOWER "${arg_FAST_MATH}, ${arg_LINE_INFO}" flags)
  file(CONFIGURE OUTPUT "${folder}/exporter.cpp" @ONLY CONTENT [[
// Written by tirpp_export().
#include <cstdio>
#include <exception>
#include <tirpp/export.hpp>

#include "@arg_HEADER@"

int main() try {
  const tirpp::ExportOptions tirpp_options{".", {@targets@}, {@flags@}};
@calls@} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
]])
  add_executable(${library}_exporter EXCLUDE_FROM_ALL "${folder}/exporter.cpp")
  target_link_libraries(${library}_exporter PRIVATE tirpp::tirpp ${arg_LIBRARIES})
  add_custom_command(OUTPUT ${sources} ${headers} COMMAND ${library}_exporter DEPENDS ${library}_exporter
                     WORKING_DIRECTORY "${folder}" COMMENT "Exporting the kernels of ${library}" VERBATIM)

  # The source is also C++, for a project that has not enabled C.
  if(NOT CMAKE_C_COMPILER_LOADED)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
  find_package(Threads REQUIRED)
  add_library(${library} STATIC ${sources} ${headers})
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${library} PRIVATE -fno-fast-math)
  target_include_directories(${library} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
endfunction()
