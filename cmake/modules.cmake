# Most of a file's compile time goes to the headers and templates that its neighbours use too. So
# names that are local to a file must differ from those of the other files in its target.
function(warpfold_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${WARPFOLD_UNITY} UNITY_BUILD_BATCH_SIZE 32)
endfunction()

# One library to a folder of src/. Headers are found from src/, but a module links only what it
# names, and its tests link only the module, so a call against the layering fails to link.
function(warpfold_module name)
  cmake_parse_arguments(ARG "" "FOLDER" "USES;PRIVATE" ${ARGN})
  if(NOT ARG_FOLDER)
    set(ARG_FOLDER ${name})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${ARG_FOLDER}/*.cpp)
  add_library(warpfold_${name} STATIC ${sources})
  warpfold_unity(warpfold_${name})
  target_include_directories(warpfold_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM ARG_USES PREPEND warpfold_)
  target_link_libraries(warpfold_${name} PUBLIC ${ARG_USES} fmt::fmt PRIVATE ${ARG_PRIVATE})
endfunction()

# Compiles configs/<folder>/*.toml into a module, as `std::span<const EmbeddedFile> <symbol>()`.
function(warpfold_embed module folder symbol)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/${folder}/*.toml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM stem)
    file(READ ${file} text)
    string(APPEND entries "    {\"${stem}\", R\"toml(${text})toml\"},\n")
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${symbol}.cpp @ONLY)
  target_sources(warpfold_${module} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp)
endfunction()
