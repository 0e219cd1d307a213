cmake_minimum_required(VERSION 3.19)
project(trapbox VERSION 0.1.0 LANGUAGES C ASM)

option(TRAPBOX_WERROR "Treat warnings as errors" OFF)
option(TRAPBOX_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/proto)

# The sources in arch/ folders that are for the other architecture.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(foreign /arch/x86_64/)
  set(loader_options -ffixed-x7 -ffixed-x28 -mno-outline-atomics -mbranch-protection=none)
  set(loader_link_options -Wl,-z,max-page-size=65536)
else()
  set(foreign /arch/aarch64/)
  set(loader_options -ffixed-r15)
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fsigned-char -Wall -Wextra $<$<BOOL:${TRAPBOX_WERROR}>:-Werror>)
include_directories(${CMAKE_SOURCE_DIR} ${generated})

function(find_dependency variable library package)
  if(TRAPBOX_SANITIZE)
    find_library(${variable} ${library})
  else()
    find_library(${variable} NAMES lib${library}.a lib${library}_static.a)
  endif()
  if(NOT ${variable})
    message(FATAL_ERROR "lib${library} is missing: install ${package}, or run ./dev setup")
  endif()
endfunction()

find_dependency(SECCOMP seccomp libseccomp-dev)
find_dependency(CAP cap libcap-dev)
find_dependency(URING uring liburing-dev)
find_dependency(PROTOBUF_C protobuf-c libprotobuf-c-dev)
find_dependency(JANSSON jansson libjansson-dev)
find_dependency(CARES cares libc-ares-dev)
find_dependency(YAML yaml libyaml-dev)
find_dependency(NETTLE nettle nettle-dev)
find_dependency(ZLIB z zlib1g-dev)
find_dependency(ARCHIVE archive libarchive-dev)
find_dependency(ZSTD zstd libzstd-dev)
find_dependency(SSL ssl libssl-dev)
find_dependency(CRYPTO crypto libssl-dev)
find_dependency(NGHTTP2 nghttp2 libnghttp2-dev)
# Debian ships llhttp as sources.
find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp)
find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp)
if(NOT LLHTTP_SOURCES OR NOT LLHTTP_HEADERS)
  message(FATAL_ERROR "llhttp is missing: install node-llhttp, or run ./dev setup")
endif()
include_directories(SYSTEM ${LLHTTP_HEADERS})
find_program(PROTOC_C protoc-c REQUIRED)

# The loader and init: freestanding, and embedded in the binary.
file(GLOB guest_sources CONFIGURE_DEPENDS guest/*.c guest/arch/*/*.S)
list(FILTER guest_sources EXCLUDE REGEX ${foreign})
add_executable(loader ${guest_sources})
target_compile_options(loader PRIVATE -O2 -g0 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector
  -fno-asynchronous-unwind-tables -fno-jump-tables -mgeneral-regs-only ${loader_options} -U_FORTIFY_SOURCE)
target_link_options(loader PRIVATE -nostdlib -static-pie -s -Wl,-z,noexecstack,-z,norelro,--build-id=none
  ${loader_link_options} -T ${CMAKE_SOURCE_DIR}/guest/loader.ld)
set_target_properties(loader PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated}
  LINK_DEPENDS ${CMAKE_SOURCE_DIR}/guest/loader.ld)

# The seccomp filters and docs/reference/syscalls.md, from emulation/core/syscalls.def and the supervisor's own list.
add_executable(make-filter tools/make_filter.c emulation/core/table.c emulation/proxied/table.c)
target_link_libraries(make-filter ${SECCOMP})
target_compile_definitions(make-filter PRIVATE FOR_SANITIZERS=$<BOOL:${TRAPBOX_SANITIZE}>)
foreach(mode direct proxied strict-direct strict-proxied supervisor broker dialer unpacker gateway)
  list(APPEND filters ${generated}/${mode}.bpf)
  add_custom_command(OUTPUT ${generated}/${mode}.bpf COMMAND make-filter ${generated}/${mode}.bpf ${mode}
    DEPENDS make-filter)
endforeach()
list(REMOVE_ITEM filters ${generated}/gateway.bpf)
add_executable(make-docs tools/make_docs.c emulation/core/table.c emulation/proxied/table.c)
add_executable(make-keywords tools/make_keywords.c)
target_link_libraries(make-keywords supervisor)
add_custom_target(docs COMMAND make-docs > ${CMAKE_SOURCE_DIR}/docs/reference/syscalls.md
  COMMAND trapbox policy schema > ${CMAKE_SOURCE_DIR}/docs/reference/policy.schema.json
  COMMAND make-keywords > ${CMAKE_SOURCE_DIR}/python/trapbox/_policy_keywords.py)

file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR} proto/*.proto)
foreach(proto ${protos})
  string(REPLACE .proto .pb-c stem ${generated}/${proto})
  add_custom_command(OUTPUT ${stem}.c ${stem}.h DEPENDS ${proto}
    COMMAND ${PROTOC_C} -I ${CMAKE_SOURCE_DIR} --c_out ${generated} ${CMAKE_SOURCE_DIR}/${proto})
  list(APPEND proto_sources ${stem}.c)
endforeach()

# What all of the supervisor's code is compiled and linked with.
add_library(settings INTERFACE)
target_compile_definitions(settings INTERFACE TRAPBOX_VERSION="${PROJECT_VERSION}")
target_compile_options(settings INTERFACE -fPIE -fstack-protector-strong -fstack-clash-protection)
target_link_libraries(settings INTERFACE ${CAP} ${URING} ${PROTOBUF_C} ${JANSSON} ${CARES} ${YAML} ${ARCHIVE} ${ZSTD}
  ${NETTLE} ${ZLIB})
# Or libarchive would bring in every format that it has, and their libraries.
target_link_options(settings INTERFACE -Wl,--gc-sections)
add_library(messages STATIC ${proto_sources})
target_link_libraries(messages PUBLIC settings)

# One library for each folder of tools/libraries.txt, linked with those on the line above. The last is `supervisor`.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/libraries.txt)
file(STRINGS tools/libraries.txt levels REGEX "^[a-z]")
list(REMOVE_ITEM levels guest)
set(above messages)
foreach(level ${levels})
  separate_arguments(folders UNIX_COMMAND ${level})
  foreach(folder ${folders})
    string(REPLACE / _ name ${folder})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
    list(REMOVE_ITEM sources ${CMAKE_SOURCE_DIR}/${folder}/main.c)
    list(FILTER sources EXCLUDE REGEX ${foreign})
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${above})
    # So that they are compiled side by side.
    set_target_properties(${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
    add_dependencies(${name} messages)
  endforeach()
  string(REPLACE / _ above "${folders}")
endforeach()

# The one program that has OpenSSL in it. It is embedded in the binary too.
add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c)
target_link_libraries(llhttp PRIVATE settings)
target_compile_options(llhttp PRIVATE -w)
target_link_libraries(emulation_net PUBLIC llhttp)
target_link_libraries(helpers_tls PUBLIC ${SSL} ${CRYPTO})
target_link_libraries(helpers_gateway PUBLIC ${NGHTTP2})
add_executable(trapbox-fetch helpers/fetch/main.c helpers/fetch/embedded.S)
set_source_files_properties(helpers/fetch/embedded.S PROPERTIES
  OBJECT_DEPENDS ${generated}/gateway.bpf COMPILE_OPTIONS -Wa,-I${generated})
target_link_libraries(trapbox-fetch helpers_fetch)
target_link_options(trapbox-fetch PRIVATE -s -Wl,-z,relro,-z,now,-z,noexecstack)
set_target_properties(trapbox-fetch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated})

file(GLOB interpreters CONFIGURE_DEPENDS guest/interpreters/cells.* guest/interpreters/python/*.py)
add_library(embedded STATIC supervisor/launch/embedded.S)
set_source_files_properties(supervisor/launch/embedded.S PROPERTIES
  OBJECT_DEPENDS "${filters};${interpreters};${generated}/loader;${generated}/trapbox-fetch"
  COMPILE_OPTIONS "-Wa,-I${generated},-I${CMAKE_SOURCE_DIR}")
add_dependencies(embedded loader trapbox-fetch)
target_link_libraries(supervisor PUBLIC embedded)

add_executable(trapbox supervisor/main.c)
target_link_libraries(trapbox supervisor)
target_link_options(trapbox PRIVATE -Wl,-z,relro,-z,now,-z,noexecstack)
target_compile_definitions(settings INTERFACE HAS_ASAN=$<BOOL:${TRAPBOX_SANITIZE}>)
if(TRAPBOX_SANITIZE)
  target_compile_options(settings INTERFACE -fsanitize=address,undefined -fno-omit-frame-pointer -O1 -g1)
  target_link_options(settings INTERFACE -fsanitize=address,undefined)
else()
  target_compile_options(settings INTERFACE -U_FORTIFY_SOURCE $<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>)
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-ftrivial-auto-var-init=zero CAN_ZERO_LOCALS)
  if(CAN_ZERO_LOCALS)
    target_compile_options(settings INTERFACE -ftrivial-auto-var-init=zero)
  else()
    message(WARNING "this compiler cannot zero local variables: that takes gcc 12")
  endif()
  # So that the tests can read the protections from a stripped binary.
  target_compile_options(settings INTERFACE -frecord-gcc-switches)
  # Static, so that it runs wherever it is copied and starts without the dynamic linker.
  target_link_options(trapbox PRIVATE -static-pie)
  target_link_options(trapbox-fetch PRIVATE -static-pie
    -Wl,--wrap=dlopen,--wrap=gethostbyname,--wrap=getservbyname,--wrap=getservbyport_r,--wrap=getaddrinfo)
endif()
include(packaging/packaging.cmake)

find_library(CMOCKA cmocka)
if(CMOCKA)
  enable_testing()
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
  foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} supervisor ${CMOCKA})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  add_test(NAME syscall_docs_are_current
    COMMAND sh -c "${emulator} $<TARGET_FILE:make-docs> | diff ${CMAKE_SOURCE_DIR}/docs/reference/syscalls.md -")
  add_test(NAME python_keywords_are_current
    COMMAND sh -c "${emulator} $<TARGET_FILE:make-keywords> | diff ${CMAKE_SOURCE_DIR}/python/trapbox/_policy_keywords.py -")
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/coverage)
endif()
