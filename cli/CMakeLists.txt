find_package(CLI11 QUIET)
if(NOT CLI11_FOUND OR NOT TARGET uniquant::model)
  message(STATUS "The uniquant command is disabled: it needs CLI11 and uniquant::model")
  return()
endif()

# Objects of their own, so that the tests can link them again with a simulated GPU.
add_library(cli_objects OBJECT main.cpp)
target_link_libraries(cli_objects PUBLIC uniquant::model CLI11::CLI11)
target_compile_definitions(cli_objects PRIVATE UNIQUANT_VERSION="${PROJECT_VERSION}")
uniquant_set_flags(cli_objects)
if(UNIQUANT_CUDA)
  target_sources(cli_objects PRIVATE gpu.cu)
  target_link_libraries(cli_objects PUBLIC uniquant::cuda)
else()
  target_sources(cli_objects PRIVATE no_gpu.cpp)
endif()

uniquant_program(uniquant_cli LINKS cli_objects)
set_target_properties(uniquant_cli PROPERTIES
  OUTPUT_NAME uniquant RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
