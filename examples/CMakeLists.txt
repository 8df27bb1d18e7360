uniquant_program(example_tensor SOURCES tensor.cpp LINKS uniquant::uniquant)
add_test(NAME example_tensor COMMAND example_tensor)
set_tests_properties(example_tensor PROPERTIES PASS_REGULAR_EXPRESSION "4.5 bits per weight")

if(TARGET uniquant::model)
  uniquant_program(example_model SOURCES model.cpp LINKS uniquant::model)
  target_compile_options(example_model PRIVATE $<$<STREQUAL:$<CONFIG>,>:-O0>)  # builds faster
  add_test(NAME example_model COMMAND example_model ${CMAKE_CURRENT_SOURCE_DIR}/fashion.keras)
  set_tests_properties(example_model PROPERTIES PASS_REGULAR_EXPRESSION "Restored out/small.keras")
endif()

find_package(ZLIB QUIET)
if(TARGET uniquant::inference AND ZLIB_FOUND)
  uniquant_program(example_classify SOURCES classify.cpp LINKS uniquant::inference ZLIB::ZLIB)
endif()

if(UNIQUANT_CUDA)
  uniquant_objects(example_cuda_objects SOURCES cuda.cu LINKS uniquant::cuda)
  uniquant_program(example_cuda LINKS example_cuda_objects)
  uniquant_gpu_test(example_cuda example_cuda)
endif()
