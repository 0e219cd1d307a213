option(TRAPBOX_COVERAGE "Count the lines that run, for ./dev coverage" OFF)

if(TRAPBOX_COVERAGE)
  # Any user of the tests has to reach it, and the checkout may be private.
  string(MD5 build_id ${CMAKE_BINARY_DIR})
  set(counts /tmp/trapbox-coverage-${build_id})
  file(WRITE ${CMAKE_BINARY_DIR}/counts-folder ${counts})

  add_library(shared-counters OBJECT shared_counters.c)
  target_compile_options(shared-counters PRIVATE -fPIE)
  target_compile_definitions(shared-counters PRIVATE COUNTS_FOLDER="${counts}")
  add_dependencies(supervisor shared-counters)
  # gcc's own fork and exec would reset the counters.
  target_compile_options(settings INTERFACE --coverage -fprofile-update=atomic -fdata-sections -fno-builtin)
  target_link_options(settings INTERFACE --coverage $<TARGET_OBJECTS:shared-counters>
    -Wl,--wrap=__gcov_exit,-T,${CMAKE_CURRENT_SOURCE_DIR}/counters.ld)
endif()
