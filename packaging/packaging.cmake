# What `cmake --install` and CPack put in place. docs/reference/install.md describes the results.
include(GNUInstallDirs)
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
set(manual ${CMAKE_BINARY_DIR}/manual)
# For the scripts that pack or boot what this folder holds.
file(WRITE ${CMAKE_BINARY_DIR}/machine ${CMAKE_SYSTEM_PROCESSOR})

# Made while installing, so that building only the binary is enough, and needs no Python.
find_program(PYTHON3 python3 HINTS /usr/bin)
find_program(GZIP gzip)
install(TARGETS trapbox)
if(PYTHON3 AND GZIP)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\" \"" emulator)
  if(emulator)
    set(emulator "\"${emulator}\"")
  endif()
  install(CODE "
    file(MAKE_DIRECTORY \"${manual}\")
    execute_process(RESULT_VARIABLE failed
      COMMAND \"${PYTHON3}\" \"${CMAKE_CURRENT_LIST_DIR}/manual.py\" \"${manual}\"
        ${emulator} \"$<TARGET_FILE:trapbox>\")
    if(NOT failed)
      execute_process(RESULT_VARIABLE failed COMMAND \"${GZIP}\" -9nf \"${manual}/trapbox.1\")
    endif()
    if(failed)
      message(FATAL_ERROR \"cannot make the man page and the completions\")
    endif()")
  install(FILES ${manual}/trapbox.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${manual}/trapbox.bash RENAME trapbox
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  # Debian's zsh looks in one folder under /usr, and in another under any other prefix.
  install(CODE "
    set(functions site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES \"(^|/_CPack_Packages/.*)/usr$\" AND EXISTS /etc/debian_version)
      set(functions vendor-completions)
    endif()")
  install(FILES ${manual}/_trapbox DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/\${functions})
else()
  install(CODE "message(WARNING \"without python3 and gzip, the man page and the completions are left out\")")
endif()

install(FILES README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md LICENSE packaging/NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES packaging/NOTICE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs proto DESTINATION ${CMAKE_INSTALL_DOCDIR})
foreach(library libc6-dev nettle-dev libcap-dev liburing-dev libprotobuf-c-dev libjansson-dev libc-ares-dev
    libyaml-dev uthash-dev zlib1g-dev libarchive-dev libzstd-dev libssl-dev node-llhttp libnghttp2-dev)
  # llhttp comes as sources, which a cross build may take from this machine.
  set(notice ${CMAKE_SYSROOT}/usr/share/doc/${library}/copyright)
  if(library STREQUAL node-llhttp AND NOT EXISTS ${notice})
    set(notice /usr/share/doc/${library}/copyright)
  endif()
  get_filename_component(notice ${notice} REALPATH)
  install(FILES ${notice} RENAME ${library} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The trapbox maintainers <maintainers@trapbox.invalid>" CACHE STRING
  "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandbox for untrusted programs that needs no privileges")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "trapbox runs unmodified Linux programs with a virtual file system, a virtual
network and hard limits. It needs no root, capabilities, namespaces, cgroups
or KVM, so it also starts in a stock container.")
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(debian_name_of_x86_64 amd64)
set(debian_name_of_aarch64 arm64)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_name_of_${CMAKE_SYSTEM_PROCESSOR}})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
include(CPack)
