# The C++ package, for find_package(sparselens). The kernels must lie beside the library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sparselens)

install(TARGETS sparselens EXPORT sparselens INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${kernel_targets} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY cpp/include/sparselens TYPE INCLUDE)
install(EXPORT sparselens NAMESPACE sparselens:: FILE sparselensConfig.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(sparselensConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sparselensConfigVersion.cmake DESTINATION ${package_folder})
