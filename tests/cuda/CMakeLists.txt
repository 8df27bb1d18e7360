uniquant_test(cuda_index index_test.cpp)
if(NOT UNIQUANT_CUDA)
  return()
endif()

uniquant_objects(cuda_tests
  SOURCES main.cpp calls_test.cu formats_test.cu parity_test.cu statistics_test.cu
  LINKS doctest::doctest uniquant::cuda)
target_include_directories(cuda_tests PRIVATE ..)
target_include_directories(cuda_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(formats_test.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)

uniquant_program(test_cuda LINKS cuda_tests)
uniquant_gpu_test(cuda test_cuda)

# The same objects, with the simulator in place of the CUDA runtime.
add_library(cuda_simulator STATIC
  simulator/executor.cpp simulator/operations.cpp simulator/ptx.cpp simulator/runtime.cpp)
target_link_libraries(cuda_simulator PRIVATE Eigen3::Eigen)
target_compile_features(cuda_simulator PRIVATE cxx_std_20)
target_include_directories(cuda_simulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
uniquant_set_flags(cuda_simulator)

function(uniquant_simulated name)
  uniquant_program(${name} LINKS ${ARGN} cuda_simulator)
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY None)
endfunction()

uniquant_simulated(test_cuda_simulated cuda_tests)
add_test(NAME cuda_simulated COMMAND test_cuda_simulated "--test-case-exclude=*(slow)")
if("75" IN_LIST CMAKE_CUDA_ARCHITECTURES)  # which converts to bfloat16 in software
  add_test(NAME cuda_simulated_sm_75 COMMAND test_cuda_simulated "--test-case=*bfloat16*")
  set_tests_properties(cuda_simulated_sm_75 PROPERTIES ENVIRONMENT SIMULATED_SM=75)
endif()

uniquant_simulated(example_cuda_simulated example_cuda_objects)
add_test(NAME example_cuda_simulated COMMAND example_cuda_simulated)
if(TARGET cli_main)
  uniquant_simulated(uniquant_simulated cli_main cli_gpu)
  uniquant_program(uniquant_without_cuda LINKS cli_main cli_no_gpu)
endif()

uniquant_test(cuda_ptx ptx_test.cpp)
target_compile_definitions(test_cuda_ptx PRIVATE UNIQUANT_CUDA_TESTS="$<TARGET_FILE:test_cuda>")
add_dependencies(test_cuda_ptx test_cuda)
