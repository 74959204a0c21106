# What `cmake --install` and CPack put in place. The program finds share/ beside its own folder.

set(REPLAY_BUNDLE_FROM "" CACHE PATH "Install the libraries from this folder too, into lib/")

install(DIRECTORY traces DESTINATION share/replay)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/replay)
install(DIRECTORY docs DESTINATION share/doc/replay)

# The program writes these itself, so that they cannot fall behind its options.
foreach(pair man:man/man1/replay.1 bash:bash-completion/completions/replay
             zsh:zsh/vendor-completions/_replay fish:fish/vendor_completions.d/replay.fish)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair form file)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(TARGET replay POST_BUILD COMMAND replay generate ${form} > share/${file})
  install(FILES ${PROJECT_BINARY_DIR}/share/${file} DESTINATION share/${folder})
endforeach()

if(REPLAY_BUNDLE_FROM)
  if(POLICY CMP0207)
    cmake_policy(SET CMP0207 NEW)
  endif()
  set_target_properties(replay PROPERTIES BUILD_RPATH ${REPLAY_BUNDLE_FROM}
                                          INSTALL_RPATH "$ORIGIN/../lib")
  # An RPATH comes before LD_LIBRARY_PATH, which an engine's container sets to its own libraries.
  target_link_options(replay PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS replay DESTINATION bin RUNTIME_DEPENDENCY_SET libraries)
  install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib DIRECTORIES ${REPLAY_BUNDLE_FROM}
          PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|resolv|util)[.]so")
else()
  set_target_properties(replay PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS replay DESTINATION bin)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The replay project")
set(CPACK_PACKAGE_DESCRIPTION "It sends a trace at its own timestamps, records every request,
and says whether the run counts.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
