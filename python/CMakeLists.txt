find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_runtime STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
                    extension/arrays.cpp extension/call.cpp extension/module.cpp
                    extension/program.cpp)
get_target_property(nanobind_library _runtime LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_compile_definitions(_runtime PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
# The runtime is linked in and hidden, so that it cannot clash with another copy in the process.
target_link_libraries(_runtime PRIVATE warpfold_runtime_core)
target_link_options(_runtime PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _runtime DESTINATION warpfold COMPONENT python)
install(TARGETS warpfold DESTINATION warpfold/bin COMPONENT python)

# The licences of what is linked in, or copied in by auditwheel, where Debian keeps them.
foreach(package llvm-22 libtbb12 libsqlite3-0 libfmt9 libzstd1 libboost-context-dev libcli11-dev
                libeigen3-dev libtomlplusplus-dev nlohmann-json3-dev libjs-chart.js libcsv3)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endforeach()
install(FILES ${NB_DIR}/../nanobind-${nanobind_VERSION}.dist-info/licenses/LICENSE RENAME nanobind
        OPTIONAL DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
