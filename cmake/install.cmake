# Three components: command, runtime and tuning. No installed file names the prefix, so it can move.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/warpfold)
write_basic_package_version_file(warpfold-config-version.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(warpfold_install component target export_name description)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${export_name})
  install(TARGETS ${target} EXPORT ${component} LIBRARY COMPONENT ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${component} NAMESPACE warpfold:: FILE warpfold-${component}.cmake
          DESTINATION ${package_folder} COMPONENT ${component})
  install(FILES cmake/warpfold-config.cmake ${PROJECT_BINARY_DIR}/warpfold-config-version.cmake
          DESTINATION ${package_folder} COMPONENT ${component})
  list(TRANSFORM ARGN PREPEND include/warpfold/)
  install(FILES ${ARGN} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/warpfold COMPONENT ${component})

  get_target_property(library ${target} OUTPUT_NAME)
  string(REPLACE _ - module ${library})
  configure_file(cmake/warpfold.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component})
endfunction()

# Otherwise CMake ends their search paths in an empty entry, which means the current folder.
set_target_properties(warpfold warpfold_runtime warpfold_tuning PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS warpfold COMPONENT command)
warpfold_install(runtime warpfold_runtime runtime "Runs tuned kernels, with no compiler"
                 runtime.h runtime.hpp)
warpfold_install(tuning warpfold_tuning warpfold "Tunes reduction kernels" warpfold.hpp exchange.hpp
                 command.hpp listings.hpp problem.hpp report.hpp results.hpp schedules.hpp tune.hpp)
