# trapbox with inject.c between it and libc. None of this is in the real binary.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calls.def)
file(STRINGS calls.def wrapped REGEX "^[A-Z]+\\(")
list(TRANSFORM wrapped REPLACE "^[A-Z]+\\(([a-z0-9_]+).*" "\\1")
list(APPEND wrapped main fcntl ioctl syscall io_uring_submit cap_set_proc)
list(TRANSFORM wrapped PREPEND "-Wl,--wrap=")

add_executable(trapbox-faulty ${CMAKE_SOURCE_DIR}/supervisor/main.c inject.c other_kernels.c)
target_link_libraries(trapbox-faulty supervisor)
target_link_options(trapbox-faulty PRIVATE ${wrapped} $<$<NOT:$<BOOL:${TRAPBOX_SANITIZE}>>:-static-pie>)
set_target_properties(trapbox-faulty PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
