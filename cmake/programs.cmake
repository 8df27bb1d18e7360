# Settings for this project's own programs. None of them reaches a user of the library.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

function(uniquant_set_flags target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${UNIQUANT_WERROR}>:-Werror>
    # What users are promised is enough, so it is what gets built, tested and timed by default.
    $<$<STREQUAL:$<CONFIG>,>:-O2>)
endfunction()

# uniquant_program(name SOURCES files... LINKS targets...)
function(uniquant_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINKS})
  uniquant_set_flags(${name})
endfunction()
