# The headers, perhaps the compiled runtime, the files for find_package and pkg-config, and CPack's packages of them. All can be moved.

include(CMakePackageConfigHelpers)

set(tenon_installed_include include/tenon)
set(tenon_installed_cmake share/cmake/tenon)
set(tenon_installed_libraries lib)
set(tenon_pc_to_prefix ../..)
set(tenon_library_type STATIC)
if(BUILD_SHARED_LIBS)
  set(tenon_library_type SHARED)
endif()
set(tenon_library_prefix ${CMAKE_${tenon_library_type}_LIBRARY_PREFIX})
set(tenon_library_suffix ${CMAKE_${tenon_library_type}_LIBRARY_SUFFIX})

configure_package_config_file(cmake/tenonConfig.cmake.in tenonConfig.cmake INSTALL_DESTINATION ${tenon_installed_cmake}
  PATH_VARS tenon_installed_include tenon_installed_libraries NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(tenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)

install(DIRECTORY include/ DESTINATION ${tenon_installed_include})
install(FILES ${PROJECT_BINARY_DIR}/tenonConfig.cmake ${PROJECT_BINARY_DIR}/tenonConfigVersion.cmake cmake/dependencies.cmake
  cmake/targets.cmake DESTINATION ${tenon_installed_cmake})
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION share/pkgconfig)
install(FILES LICENSE DESTINATION share/doc/tenon RENAME copyright)

if(TENON_COMPILED)
  configure_file(cmake/tenon-compiled.pc.in tenon-compiled.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/tenon-compiled.pc DESTINATION share/pkgconfig)
  install(TARGETS tenon_compiled DESTINATION ${tenon_installed_libraries})
  if(TENON_CUDA)
    install(TARGETS tenon_compiled_cudnn DESTINATION ${tenon_installed_libraries})
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_FILE_NAME tenon-${PROJECT_VERSION})
  set(CPACK_PACKAGE_CONTACT "The Tenon project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_NAME libtenon-dev)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  if(NOT TENON_COMPILED)
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE all)
  endif()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libeigen3-dev (>= 3.4), libboost-dev, nlohmann-json3-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "zlib1g-dev, libopenmpi-dev")
  include(CPack)
endif()
