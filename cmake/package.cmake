# What `cmake --install` lays out, and the names that find_package and FetchContent both give.

foreach(name kernel testing)
  add_library(opsieve::${name} ALIAS opsieve_${name})
  set_target_properties(opsieve_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
add_executable(opsieve::opsieve ALIAS opsieve)
include(${CMAKE_CURRENT_LIST_DIR}/opsieve-functions.cmake)

# Abseil and protobuf have no stable ABI, so the copies that opsieve was built with go along.
set_target_properties(opsieve PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/opsieve")
set_target_properties(opsieve_testing PROPERTIES INSTALL_RPATH "$ORIGIN/opsieve")
foreach(target opsieve opsieve_testing)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS opsieve opsieve_testing opsieve_kernel EXPORT opsieve RUNTIME_DEPENDENCY_SET abseil
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(RUNTIME_DEPENDENCY_SET abseil DESTINATION lib/opsieve
  PRE_INCLUDE_REGEXES libabsl libonnx_proto libprotobuf PRE_EXCLUDE_REGEXES .)
install(TARGETS opsieve_worker_program opsieve_support opsieve_eigen DESTINATION lib/opsieve)
foreach(name cuda cudnn ggml libtorch onednn onnxruntime)
  if(TARGET opsieve_${name})
    set_target_properties(opsieve_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS opsieve_${name} DESTINATION lib/opsieve OPTIONAL)
  endif()
endforeach()
install(DIRECTORY python DESTINATION lib/opsieve PATTERN __pycache__ EXCLUDE)
install(DIRECTORY targets/ggml targets/libtorch targets/onednn DESTINATION lib/opsieve/targets)
install(FILES targets/temporaries.h DESTINATION lib/opsieve/targets)
install(DIRECTORY corpus/seeds DESTINATION share/opsieve)
install(DIRECTORY include/opsieve DESTINATION include)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(opsieve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT opsieve NAMESPACE opsieve:: FILE opsieve-targets.cmake DESTINATION lib/cmake/opsieve)
install(FILES cmake/opsieve-config.cmake cmake/opsieve-functions.cmake cmake/opsieve-fuzzer.cc
  ${PROJECT_BINARY_DIR}/opsieve-config-version.cmake DESTINATION lib/cmake/opsieve)
