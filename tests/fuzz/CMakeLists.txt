# Each file in targets/ is a program, fuzz-NAME. An ordinary build links it with replay.c and tests it on
# corpus/NAME. With clang, TRAPBOX_SANITIZE and TRAPBOX_FUZZ, libFuzzer drives it.
option(TRAPBOX_FUZZ "Link the fuzz targets with libFuzzer" OFF)

add_executable(fuzz-puppet guest/director.c guest/puppet.c guest/arguments.c guest/signatures.c)
target_link_options(fuzz-puppet PRIVATE -static -s)

add_library(fuzz-support OBJECT fuzz.c)
target_link_libraries(fuzz-support supervisor)
if(TRAPBOX_FUZZ)
  # clang's pointer check objects to the end of an empty array, NULL + 0. gcc's does not, and sees the corpus.
  target_compile_options(settings INTERFACE -O1 -gline-tables-only -w
    -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
  target_link_options(settings INTERFACE -fsanitize=fuzzer-no-link)
  set_target_properties(loader PROPERTIES C_COMPILER_LAUNCHER "" RULE_LAUNCH_COMPILE ${CMAKE_CURRENT_SOURCE_DIR}/with-gcc)
else()
  target_sources(fuzz-support PRIVATE replay.c)
endif()

file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} fuzz-support supervisor)
  if(TRAPBOX_FUZZ)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_test(NAME corpus_${name} COMMAND fuzz-${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    set_tests_properties(corpus_${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()
target_sources(fuzz-dispatcher PRIVATE cell/cell.c cell/root.c)
add_dependencies(fuzz-dispatcher fuzz-puppet)
target_sources(fuzz-broker PRIVATE cell/jail.c cell/root.c)
target_sources(fuzz-layer PRIVATE cell/jail.c cell/root.c)
