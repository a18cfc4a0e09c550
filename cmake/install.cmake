# `cmake --install`: the headers, and a package for find_package(tirpp). Nothing has to be built first.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_DATADIR}/cmake/tirpp)

install(DIRECTORY include/tirpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tirpp EXPORT tirpp INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tirpp NAMESPACE tirpp:: FILE tirpp-targets.cmake DESTINATION ${package})

configure_package_config_file(cmake/tirpp-config.cmake.in tirpp-config.cmake INSTALL_DESTINATION ${package}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(tirpp-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES cmake/export.cmake cmake/prebuilt.cmake ${PROJECT_BINARY_DIR}/tirpp-config.cmake
              ${PROJECT_BINARY_DIR}/tirpp-config-version.cmake DESTINATION ${package})
