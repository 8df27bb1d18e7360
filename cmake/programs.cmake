# Settings for this project's own programs. None of them reaches a user of the library.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(TARGET uniquant::cuda)
  find_package(CUDAToolkit QUIET)
  if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75 90)  # the driver compiles their PTX for any other GPU
  endif()
  enable_language(CUDA)
else()
  set(UNIQUANT_CUDA OFF)
endif()

function(uniquant_set_flags target)
  set(cxx -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
  # The tests read the PTX out of the programs.
  set(cuda -Xcompiler=-Wall,-Wextra,-Wconversion,-Wshadow --no-compress
    -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(UNIQUANT_WERROR)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>"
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

# The same for objects that several programs share.
function(uniquant_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  add_library(${name} OBJECT ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_LINKS})
  uniquant_set_flags(${name})
endfunction()

# A test that reports itself as skipped where there is no GPU.
function(uniquant_gpu_test name program)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION "cudaError(InsufficientDriver|NoDevice|StubLibrary)")
endfunction()
