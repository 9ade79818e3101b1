cmake_minimum_required(VERSION 3.25)
include(cmake/compiler.cmake)
project(warpfold VERSION 0.1.0 LANGUAGES C CXX)
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "warpfold is built with clang, not ${CMAKE_CXX_COMPILER}; in a new build "
                      "folder, leave out CMAKE_CXX_COMPILER. Programs that use it may be built with gcc.")
endif()

option(WARPFOLD_TESTS "Build the tests and benchmarks" OFF)
option(WARPFOLD_UNITY "Compile several files at once, which is quicker from cold" ON)
option(WARPFOLD_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    -ffunction-sections $<$<BOOL:${WARPFOLD_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/modules.cmake)
add_subdirectory(src)
include(cmake/install.cmake)

if(SKBUILD)
  add_subdirectory(python)
endif()

if(WARPFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
