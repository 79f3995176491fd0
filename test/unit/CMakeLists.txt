find_package(GTest REQUIRED)

# quartile_unit_test(<name> <source>... LINK <library>...)
function(quartile_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(Layout)
add_subdirectory(Runtime)
add_subdirectory(Simulator)
add_subdirectory(Target)
