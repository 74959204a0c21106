cmake_minimum_required(VERSION 3.22)
project(replay VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Replays LLM traffic traces against inference servers")

option(REPLAY_WERROR "Treat compiler warnings as errors" OFF)
set(REPLAY_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(REPLAY_FUZZ "Let the fuzzers see comparisons too, which slows the program (needs Clang)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(CLI11 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(utfcpp_headers utf8.h PATH_SUFFIXES utf8cpp REQUIRED)  # conda-forge has no CMake files.
pkg_check_modules(others REQUIRED IMPORTED_TARGET cminpack libxxhash libzstd yaml-cpp)

# Without fused multiply-adds, generated traces are the same on every processor.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # GCC bug 105329: a false alarm inside std::string.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wno-deprecated-declarations)  # libstdc++ 12 calls what it has deprecated.
  # The builds for sanitizers and linters leave the check of format strings to the release build.
  add_compile_definitions($<$<CONFIG:Debug>:FMT_CONSTEVAL=>)
endif()
if(REPLAY_WERROR)
  add_compile_options(-Werror)
endif()
if(REPLAY_SANITIZE)
  add_compile_options(-fsanitize=${REPLAY_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
                      -g1)
  add_link_options(-fsanitize=${REPLAY_SANITIZE} -no-pie)  # Each start has less to relocate.
endif()
if(REPLAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
elseif(REPLAY_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)  # Enough to guide them.
endif()

include(cmake/units.cmake)

# The HTML report's template, style and script become strings in the binary.
set(assets "#pragma once\n#include <string_view>\n")
foreach(type html css js)
  set(asset ${PROJECT_SOURCE_DIR}/libreplay/page/page.${type})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
  file(READ ${asset} content)
  string(APPEND assets "namespace replay::assets {\ninline constexpr std::string_view page_${type} = "
                       "R\"asset(${content})asset\";\n}\n")
endforeach()
file(CONFIGURE OUTPUT generated/page_assets.hpp CONTENT "@assets@" @ONLY)

# All targets get the same settings, as sharing precompiled headers requires.
add_library(dependencies INTERFACE)
target_include_directories(dependencies INTERFACE libreplay ${PROJECT_BINARY_DIR}/generated)
target_include_directories(dependencies SYSTEM INTERFACE ${utfcpp_headers})
target_compile_definitions(dependencies INTERFACE REPLAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(dependencies INTERFACE
  Boost::headers Boost::url CLI11::CLI11 CURL::libcurl fmt::fmt OpenSSL::SSL simdjson::simdjson
  spdlog::spdlog Threads::Threads ZLIB::ZLIB PkgConfig::others)

# Where GNU's libiconv stands beside the other libraries, its header hides the C library's.
find_library(iconv_library iconv)
if(iconv_library)
  target_link_libraries(dependencies INTERFACE ${iconv_library})
endif()

# Code that reads options, starts runs or words results is cold: -O1 compiles it in half the time.
file(GLOB_RECURSE hot_sources CONFIGURE_DEPENDS libreplay/*.cpp)
set(cold_sources ${hot_sources})
set(cold_folders "/libreplay/(compat|experiment|page|report|spec)/")
list(FILTER cold_sources INCLUDE REGEX ${cold_folders})
list(FILTER hot_sources EXCLUDE REGEX ${cold_folders})

add_library(hot OBJECT ${hot_sources})
target_precompile_headers(hot PRIVATE ${common_headers})
add_library(cold OBJECT ${cold_sources})
unite_by_folder(${PROJECT_SOURCE_DIR}/libreplay hot cold)
add_library(libreplay STATIC $<TARGET_OBJECTS:hot> $<TARGET_OBJECTS:cold>)
set_target_properties(libreplay PROPERTIES OUTPUT_NAME replay)
foreach(target hot cold libreplay)
  target_link_libraries(${target} PUBLIC dependencies)
endforeach()

file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS apps/replay/*.cpp)
add_executable(replay ${app_sources})
unite_by_folder(${PROJECT_SOURCE_DIR}/apps replay)
target_link_libraries(replay PRIVATE libreplay)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_precompile_headers(cold PRIVATE ${common_headers})  # At -O1 it refuses those of -O3.
  target_precompile_headers(replay REUSE_FROM cold)
else()
  target_precompile_headers(cold REUSE_FROM hot)
  target_precompile_headers(replay REUSE_FROM hot)
endif()
foreach(target cold replay)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(REPLAY_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_compile_options(${target} PRIVATE "SHELL:-mllvm -inline-threshold=40")  # A sixth less.
  endif()
endforeach()
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/traces ${PROJECT_BINARY_DIR}/traces SYMBOLIC)
endif()
include(cmake/package.cmake)

add_executable(scrape_hour EXCLUDE_FROM_ALL tools/scrape_hour.cpp)
target_link_libraries(scrape_hour PRIVATE libreplay)
add_executable(timing_server EXCLUDE_FROM_ALL tools/timing_server.cpp)
target_link_libraries(timing_server PRIVATE fmt::fmt)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
