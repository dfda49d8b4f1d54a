# Each folder is one target, made of the sources in it.

function(_tilegraph_sources target)
  file(GLOB sources CONFIGURE_DEPENDS *.cc *.cu *.h)
  target_sources(${target} PRIVATE ${sources})
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# Headers are included by their path from the repository's root, but the root is on no include
# path. Each target exposes a link to its own folder, so including a header of a target that is not
# a dependency fails the build.
function(_tilegraph_expose_folder target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

# tilegraph_library(<target> PUBLIC <dependency>... PRIVATE <dependency>...)
function(tilegraph_library target)
  add_library(${target} STATIC)
  _tilegraph_sources(${target})
  _tilegraph_expose_folder(${target} PUBLIC)
  target_link_libraries(${target} ${ARGN})
endfunction()

# tilegraph_program(<target> <dependency>...)
function(tilegraph_program target)
  add_executable(${target})
  _tilegraph_sources(${target})
  _tilegraph_expose_folder(${target} PRIVATE)
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()

# tilegraph_test(<target> <dependency>...): one GoogleTest program, in build/tests.
function(tilegraph_test target)
  tilegraph_program(${target} test_support GTest::gmock_main ${ARGN})
  # Test code takes longer to optimise than to run.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${target} COMMAND ${target})
  # Tests run out of memory on purpose. Protobuf's and Abseil's prebuilt libraries do not keep up
  # the marks that their headers put on arrays and cords.
  set_tests_properties(${target} PROPERTIES ENVIRONMENT
    ASAN_OPTIONS=allocator_may_return_null=1:detect_container_overflow=0:allow_user_poisoning=0)
endfunction()
