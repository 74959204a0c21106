find_package(doctest REQUIRED)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(REPLAY_SANITIZE STREQUAL thread)  # tools/test.sh runs only these cases, so build no others.
  foreach(source IN LISTS unit_sources)
    file(STRINGS ${source} wanted REGEX "TEST_CASE.*(thread|record)|DOCTEST_CONFIG_IMPLEMENT")
    if(NOT wanted)
      list(REMOVE_ITEM unit_sources ${source})
    endif()
  endforeach()
endif()
add_executable(unit_tests ${unit_sources})
unite_by_folder(${CMAKE_CURRENT_SOURCE_DIR}/unit unit_tests)
target_include_directories(unit_tests PRIVATE unit)
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(unit_tests PRIVATE -O0)  # They compile in half the time.
target_precompile_headers(unit_tests PRIVATE ${common_headers})
target_link_libraries(unit_tests PRIVATE libreplay doctest::doctest)
# The linker keeps the first copy of a template, and that should be the library's optimised one.
target_link_options(unit_tests PRIVATE
  "LINKER:--whole-archive,$<TARGET_FILE:libreplay>,--no-whole-archive")
add_test(NAME unit_tests COMMAND unit_tests)

# These link only in a build with Clang and AddressSanitizer: see tools/fuzz.sh.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
foreach(source IN LISTS fuzz_sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(fuzz_${name} PROPERTIES UNITY_BUILD OFF)
  target_precompile_headers(fuzz_${name} REUSE_FROM hot)
  target_link_libraries(fuzz_${name} PRIVATE libreplay)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

add_subdirectory(alone)
