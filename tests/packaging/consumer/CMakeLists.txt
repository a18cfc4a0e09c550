# A user's project. It gets tirpp from the folder TIRPP_FOLDER, from the address TIRPP_GIT or TIRPP_ARCHIVE, or installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 14) # tirpp::tirpp must raise it.
include(CTest) # The project's own BUILD_TESTING must not bring tirpp's tests.
include(FetchContent)

if(TIRPP_FOLDER)
  add_subdirectory("${TIRPP_FOLDER}" tirpp)
elseif(TIRPP_GIT)
  FetchContent_Declare(tirpp GIT_REPOSITORY "${TIRPP_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(tirpp)
elseif(TIRPP_ARCHIVE)
  FetchContent_Declare(tirpp URL "${TIRPP_ARCHIVE}")
  FetchContent_MakeAvailable(tirpp)
else()
  find_package(tirpp 0.1 REQUIRED) # As a project that was written for an earlier release asks.
  find_package(tirpp 0.2 REQUIRED)
  find_package(tirpp REQUIRED)
endif()

get_target_property(bodies tirpp::prebuilt SOURCES)
if(NOT bodies MATCHES "/runtime.cpp")
  message(FATAL_ERROR "tirpp::prebuilt lacks its sources: ${bodies}")
endif()

# It takes a minute to compile the library's bodies, so the test lends the ones that it has.
if(LENT_BODIES)
  add_compile_definitions(TIRPP_PREBUILT)
endif()
add_executable(main main.cpp)
target_link_libraries(main PRIVATE tirpp::tirpp ${LENT_BODIES})

if(CUDA_HEADERS)
  enable_language(C)
  tirpp_export(kernels HEADER kernels.hpp KERNELS "scale=scale<32, 2>" "triple = scale<64, 3>" saxpy=saxpy
               ARCHITECTURES 75 sm_80 90a-real LIBRARIES ${LENT_BODIES})
  add_executable(deployed deployed.c)
  target_include_directories(deployed SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(deployed PRIVATE kernels ${CMAKE_DL_LIBS})
endif()
