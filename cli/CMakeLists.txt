find_package(CLI11 QUIET)
if(NOT CLI11_FOUND OR NOT TARGET uniquant::model)
  message(STATUS "The uniquant command is disabled: it needs CLI11 and uniquant::model")
  return()
endif()

# In parts, so that the tests can link the command again with a simulated GPU, and without any.
uniquant_objects(cli_main SOURCES main.cpp LINKS uniquant::model CLI11::CLI11)
target_compile_definitions(cli_main PRIVATE UNIQUANT_VERSION="${PROJECT_VERSION}")
uniquant_objects(cli_no_gpu SOURCES no_gpu.cpp LINKS uniquant::uniquant)
if(UNIQUANT_CUDA)
  uniquant_objects(cli_gpu SOURCES gpu.cu LINKS uniquant::cuda)
  uniquant_program(uniquant_cli LINKS cli_main cli_gpu)
else()
  uniquant_program(uniquant_cli LINKS cli_main cli_no_gpu)
endif()
set_target_properties(uniquant_cli PROPERTIES
  OUTPUT_NAME uniquant RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
