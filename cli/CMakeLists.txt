find_package(CLI11 QUIET)
if(NOT CLI11_FOUND OR NOT TARGET uniquant::model)
  message(STATUS "The uniquant command is disabled: it needs CLI11 and uniquant::model")
  return()
endif()

uniquant_program(uniquant_cli SOURCES main.cpp LINKS uniquant::model CLI11::CLI11)
target_compile_definitions(uniquant_cli PRIVATE UNIQUANT_VERSION="${PROJECT_VERSION}")
set_target_properties(uniquant_cli PROPERTIES
  OUTPUT_NAME uniquant RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
