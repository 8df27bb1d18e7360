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

uniquant_program(benchmark_linear
  SOURCES linear/main.cpp linear/eigen.cpp linear/ggml.cpp linear/onnxruntime.cpp limits.cpp
  LINKS uniquant::uniquant benchmark::benchmark)
set_source_files_properties(linear/eigen.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-DNDEBUG")

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)
if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY AND protozero_INCLUDE_DIR)
  target_include_directories(benchmark_linear SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(benchmark_linear PRIVATE ${ONNXRUNTIME_LIBRARY})
  target_compile_definitions(benchmark_linear PRIVATE UNIQUANT_HAVE_ONNXRUNTIME)
endif()

# scripts/benchmark builds ggml for this machine, and names it in CMAKE_PREFIX_PATH.
find_path(GGML_INCLUDE_DIR ggml-cpu.h)
find_library(GGML_BASE_LIBRARY ggml-base)
find_library(GGML_CPU_LIBRARY ggml-cpu)
if(GGML_INCLUDE_DIR AND GGML_BASE_LIBRARY AND GGML_CPU_LIBRARY)
  foreach(program benchmark_kernels benchmark_linear)
    target_include_directories(${program} SYSTEM PRIVATE ${GGML_INCLUDE_DIR})
    target_link_libraries(${program} PRIVATE ${GGML_CPU_LIBRARY} ${GGML_BASE_LIBRARY})
    target_compile_definitions(${program} PRIVATE UNIQUANT_HAVE_GGML)
  endforeach()
endif()
