if(UNIQUANT_CUDA)
  uniquant_program(benchmark_gpu SOURCES gpu.cu LINKS uniquant::cuda)
  if(TARGET test_cuda)  # one target, so that Make too builds all three at once
    add_custom_target(gpu_check DEPENDS benchmark_gpu example_cuda test_cuda)
  endif()
endif()

uniquant_program(benchmark_compress SOURCES compress.cpp LINKS uniquant::uniquant)

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "The CPU benchmarks are disabled: Google Benchmark was not found")
  return()
endif()

uniquant_program(benchmark_kernels SOURCES kernels.cpp limits.cpp
  LINKS uniquant::uniquant benchmark::benchmark)
set_source_files_properties(limits.cpp PROPERTIES COMPILE_OPTIONS -march=native)

# scripts/benchmark builds ggml for this machine, and names it in CMAKE_PREFIX_PATH.
find_path(GGML_INCLUDE_DIR ggml-cpu.h)
find_library(GGML_BASE_LIBRARY ggml-base)
find_library(GGML_CPU_LIBRARY ggml-cpu)
if(GGML_INCLUDE_DIR AND GGML_BASE_LIBRARY AND GGML_CPU_LIBRARY)
  target_include_directories(benchmark_kernels SYSTEM PRIVATE ${GGML_INCLUDE_DIR})
  target_link_libraries(benchmark_kernels PRIVATE ${GGML_CPU_LIBRARY} ${GGML_BASE_LIBRARY})
  target_compile_definitions(benchmark_kernels PRIVATE UNIQUANT_HAVE_GGML)
endif()
