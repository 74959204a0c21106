# What keeps the build short. Most of a file's time goes to the libraries' headers and templates,
# so those are precompiled, and several files are compiled as one unit.

option(CMAKE_UNITY_BUILD "Compile the sources of a folder as one" ON)
set(REPLAY_UNIT_BYTES 80000 CACHE STRING "A folder with more source is cut into several units")

set(common_headers
    <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <deque> <filesystem> <functional>
    <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread> <variant> <vector>
    <boost/describe/enumerators.hpp> <boost/unordered/unordered_flat_map.hpp> <fmt/format.h>
    <simdjson.h>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(--param=ggc-min-heapsize=524288)  # It collects garbage only above 512 MiB.
  if(CMAKE_UNITY_BUILD)
    add_compile_options(-Wno-subobject-linkage)  # It takes the united sources for headers.
  endif()
endif()

# unite_by_folder(ROOT TARGET...) makes a unit of each folder in ROOT, with its subfolders. A large
# one is cut into even parts, so that a small change rebuilds little.
function(unite_by_folder root)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD_MODE GROUP)
  file(GLOB folders ${root}/*)
  foreach(folder IN LISTS folders)
    cmake_path(GET folder FILENAME name)
    file(GLOB_RECURSE sources ${folder}/*.cpp)
    set(total 0)
    set(middles)
    foreach(source IN LISTS sources)
      file(SIZE ${source} size)
      math(EXPR middle "${total} + ${size} / 2")
      math(EXPR total "${total} + ${size}")
      list(APPEND middles ${middle})
    endforeach()
    foreach(source middle IN ZIP_LISTS sources middles)
      math(EXPR part "${middle} * (${total} / ${REPLAY_UNIT_BYTES} + 1) / (${total} + 1)")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name}_${part})
    endforeach()
  endforeach()
endfunction()
