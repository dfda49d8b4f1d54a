# `cmake --install` has three components: `command`, `server`, and `development` for the C++ client.
include(CMakePackageConfigHelpers)

function(install_if_built target component)
  if(TARGET ${target})
    # Otherwise CMake pads the build's path with empty entries, which mean the working folder.
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
      INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT ${component}
      LIBRARY DESTINATION lib COMPONENT ${component})
  endif()
endfunction()
install_if_built(tilegraph command)
install_if_built(tilegraph-parquet command)
install_if_built(tilegraph-server server)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/tilegraph COMPONENT command)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/tilegraph DESTINATION share/tilegraph/proto
  COMPONENT command)

# Exports `target` and those of the project's libraries that it links.
function(export_library target)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(imported ${target} IMPORTED)
  get_target_property(exported ${target} EXPORT_NAME)
  if(imported OR exported)
    return()
  endif()
  string(REGEX REPLACE "^tilegraph_" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT tilegraph
    ARCHIVE DESTINATION lib/tilegraph COMPONENT development
    INCLUDES DESTINATION include include/tilegraph)
  get_target_property(dependencies ${target} LINK_LIBRARIES)
  foreach(dependency ${dependencies})
    export_library(${dependency})
  endforeach()
endfunction()
export_library(tilegraph_client)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/common ${PROJECT_SOURCE_DIR}/formats
  DESTINATION include/tilegraph COMPONENT development FILES_MATCHING PATTERN *.h)
install(FILES ../client/client.h ../client/options.h ../client/values.h
  DESTINATION include/tilegraph/client COMPONENT development)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/generated/tilegraph DESTINATION include
  COMPONENT development FILES_MATCHING PATTERN *.pb.h PATTERN *.grpc.pb.h EXCLUDE)

write_basic_package_version_file(tilegraph-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES tilegraph-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/tilegraph-config-version.cmake
  DESTINATION lib/cmake/tilegraph COMPONENT development)
install(EXPORT tilegraph NAMESPACE tilegraph:: FILE tilegraph-targets.cmake
  DESTINATION lib/cmake/tilegraph COMPONENT development)
