# `cmake --build FOLDER --target package_source` makes tirpp-VERSION.tar.gz.
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME tirpp-${PROJECT_VERSION})
set(CPACK_VERBATIM_VARIABLES ON)

# Left to itself, CPack would take build folders too. From a path with a bracket in it, it takes nothing.
set(CPACK_SOURCE_INSTALLED_DIRECTORIES "")
set(CPACK_INSTALL_SCRIPTS "${PROJECT_BINARY_DIR}/copy_source.cmake")
file(CONFIGURE OUTPUT copy_source.cmake @ONLY CONTENT [[
if(CMAKE_INSTALL_PREFIX MATCHES "\\[")
  message(FATAL_ERROR "CPack would make an empty archive: use a build folder with no bracket in its path")
endif()
foreach(entry CMakeLists.txt README.md CHANGELOG.md CONTRIBUTING.md dev cmake include docs examples tests benchmarks
              .clang-format .clang-tidy)
  if(NOT CPACK_INSTALL_CMAKE_PROJECTS AND EXISTS "@PROJECT_SOURCE_DIR@/${entry}")
    file(COPY "@PROJECT_SOURCE_DIR@/${entry}" DESTINATION "${CMAKE_INSTALL_PREFIX}" PATTERN __pycache__ EXCLUDE)
  endif()
endforeach()
]])
include(CPack)
