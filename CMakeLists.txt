cmake_minimum_required(VERSION 3.22)
project(replay VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Replays LLM traffic traces against inference servers")

option(REPLAY_WERROR "Treat compiler warnings as errors" OFF)
set(REPLAY_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(REPLAY_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
option(CMAKE_UNITY_BUILD "Compile the sources of a folder as one" ON)
option(REPLAY_UNITE_LAYERS "Compile several folders as one, for the quickest clean build" OFF)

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
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # GCC bug 105329: a false alarm inside std::string.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  add_compile_options(-Wno-subobject-linkage)  # It takes the united sources for headers.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wno-deprecated-declarations)  # libstdc++ 12 calls what it has deprecated.
endif()
if(REPLAY_WERROR)
  add_compile_options(-Werror)
endif()
if(REPLAY_SANITIZE)
  add_compile_options(-fsanitize=${REPLAY_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${REPLAY_SANITIZE})
endif()
if(REPLAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Most of a unit's time goes to the libraries' headers and templates, so fewer units are quicker.
function(unite_by_folder target)
  set(layers "base|math|trace|datasets|ingest|cache|serving|prompt" "http|protocol|stub" "schedule|record|scrape"
             "results|page|report" "spec|drive|calibrate|experiment|compat")
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    foreach(layer IN LISTS layers)
      if(REPLAY_UNITE_LAYERS AND source MATCHES "/(libreplay|tests/unit)/(${layer})/")
        string(REGEX MATCH "^[a-z]+" group "${layer}")
      endif()
    endforeach()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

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

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS libreplay/*.cpp)
add_library(libreplay STATIC ${library_sources})
unite_by_folder(libreplay)
set_target_properties(libreplay PROPERTIES OUTPUT_NAME replay)
target_include_directories(libreplay PUBLIC libreplay PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_include_directories(libreplay SYSTEM PRIVATE ${utfcpp_headers})
target_compile_definitions(libreplay PRIVATE REPLAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(libreplay
  PUBLIC Boost::headers fmt::fmt simdjson::simdjson Threads::Threads ZLIB::ZLIB PkgConfig::others
  PRIVATE Boost::url CURL::libcurl OpenSSL::SSL spdlog::spdlog)

# Where GNU's libiconv stands beside the other libraries, its header hides the C library's.
find_library(iconv_library iconv)
if(iconv_library)
  target_link_libraries(libreplay PRIVATE ${iconv_library})
endif()

file(GLOB app_sources CONFIGURE_DEPENDS apps/replay/*.cpp)
add_executable(replay ${app_sources})
unite_by_folder(replay)
target_link_libraries(replay PRIVATE libreplay CLI11::CLI11)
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
