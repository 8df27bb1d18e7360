# The headers, the CMake package and the command, and CPack's archives of them.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_DATADIR}/uniquant)
configure_package_config_file(cmake/uniquant-config.cmake.in uniquant-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(uniquant-config-version.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/uniquant TYPE INCLUDE)
install(FILES cmake/components.cmake LICENSE ${PROJECT_BINARY_DIR}/uniquant-config.cmake
  ${PROJECT_BINARY_DIR}/uniquant-config-version.cmake DESTINATION ${package_folder})
if(TARGET uniquant_cli)
  install(TARGETS uniquant_cli)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The uniquant authors")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libeigen3-dev)
  include(CPack)
endif()
