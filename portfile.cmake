# With vcpkg.json, this makes the checkout an overlay port. Features only bring dependencies: the
# installed package finds those where it is used.

set(VCPKG_BUILD_TYPE release)
vcpkg_cmake_configure(SOURCE_PATH "${CURRENT_PORT_DIR}"
  OPTIONS -DUNIQUANT_BUILD_CLI=OFF -DUNIQUANT_BUILD_TESTS=OFF -DUNIQUANT_CUDA=OFF)
vcpkg_cmake_install()
vcpkg_install_copyright(FILE_LIST "${CURRENT_PORT_DIR}/LICENSE")
file(WRITE "${CURRENT_PACKAGES_DIR}/share/${PORT}/usage" [[
find_package(uniquant REQUIRED)
target_link_libraries(main PRIVATE uniquant::uniquant)   # or a feature, such as uniquant::model
]])
