cmake_minimum_required(VERSION 3.25)
project(opsieve VERSION 0.1.0 LANGUAGES CXX)

option(OPSIEVE_TESTS "Build the tests" OFF)
option(OPSIEVE_FUZZ "Build `opsieve fuzz`, which needs libFuzzer" ON)
option(OPSIEVE_ONNX "Build the ONNX component, which needs ONNX and protobuf" ON)
# Most of a file's time goes into the headers that its neighbours include too, so this builds three
# times as fast. It means that two files of a layer may not give one name to private things.
option(OPSIEVE_UNITY "Compile each layer's files in batches" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The engine also goes into a shared library, which shows nothing but the public headers' names.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Without contraction, a seed gives the same values and verdicts on every processor.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
# GCC sees uninitialised storage in every moved absl::InlinedVector.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")

# With relative paths, a wheel or another clone finds this build's objects again.
find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 ccache)
endif()

include(cmake/dependencies.cmake)

# The executable finds its worker, its built-in targets and the Python package here.
set(OPSIEVE_RUNTIME_DIR ${PROJECT_BINARY_DIR}/lib/opsieve)

# One library a folder. It sees only its own headers and those of the libraries that it links, so
# an include against the order of the layers does not compile.
function(opsieve_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "ONLY;WITHOUT" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(layer_ONLY)
    list(FILTER sources INCLUDE REGEX "/${folder}/(${layer_ONLY})$")
  elseif(layer_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/${folder}/(${layer_WITHOUT})$")
  endif()
  set(view ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  add_library(opsieve_${folder} STATIC ${sources})
  target_include_directories(opsieve_${folder} PUBLIC ${view})
  target_link_libraries(opsieve_${folder} PUBLIC ${layer_UNPARSED_ARGUMENTS})
  set_target_properties(opsieve_${folder} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD ${OPSIEVE_UNITY} UNITY_BUILD_BATCH_SIZE 32)
endfunction()

# Makes a text file the constant `name` in a header of the target's.
function(opsieve_embed target header name file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT embedded/${header} @ONLY
    CONTENT "inline constexpr const char* @name@ = R\"embedded(@text@)embedded\";\n")
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()

opsieve_layer(core absl::inlined_vector absl::statusor absl::str_format absl::strings)
opsieve_layer(oracle opsieve_core)
target_link_libraries(opsieve_oracle PRIVATE Eigen3::Eigen)
opsieve_layer(generators opsieve_core)
opsieve_layer(ops opsieve_oracle opsieve_generators)
opsieve_layer(repro opsieve_ops nlohmann_json::nlohmann_json)
# The engine and its workers both link the protocol.
add_library(opsieve_wire STATIC worker/wire.cc)
target_include_directories(opsieve_wire PRIVATE ${PROJECT_BINARY_DIR}/layers/worker)
set_target_properties(opsieve_wire PROPERTIES CXX_VISIBILITY_PRESET hidden)
opsieve_layer(worker opsieve_repro opsieve_wire WITHOUT "child/.*|wire.cc")
opsieve_layer(properties opsieve_worker)
opsieve_layer(runner opsieve_properties Threads::Threads)
# An optional component has a file absent.cc, which stands in for it and says how to get it.
if(OPSIEVE_ONNX)
  opsieve_layer(onnx_io opsieve_runner WITHOUT absent.cc)
  target_link_libraries(opsieve_onnx_io PRIVATE ${ONNX_PROTO} protobuf::libprotobuf)
  target_compile_definitions(opsieve_onnx_io PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
else()
  opsieve_layer(onnx_io opsieve_runner ONLY absent.cc)
endif()
if(OPSIEVE_FUZZ)
  opsieve_layer(fuzz opsieve_runner ${LIBFUZZER} WITHOUT absent.cc)
else()
  opsieve_layer(fuzz opsieve_runner WITHOUT "(libfuzzer|job|job_log|finding_sync|feedback|corpus).cc")
endif()
opsieve_layer(cli opsieve_fuzz opsieve_onnx_io WITHOUT main.cc)
opsieve_embed(opsieve_repro pytorch_ops.h kPyTorchOps python/opsieve/targets/pytorch_ops.txt)
opsieve_embed(opsieve_repro repro/adapted.h kAdapted python/opsieve/targets/_torch_adapted.py)
opsieve_embed(opsieve_repro repro/kernel_loader.h kKernelLoader repro/kernel_loader.py)
opsieve_embed(opsieve_repro repro/program_main.h kProgramMain repro/program_main.inc)
opsieve_embed(opsieve_onnx_io onnx_io/run_script.h kRunScript onnx_io/run_script.py)
opsieve_embed(opsieve_runner runner/shipped_rules.h kShippedRules corpus/known.toml)
opsieve_embed(opsieve_fuzz fuzz/page_style.h kPageStyle fuzz/page.css)
target_include_directories(opsieve_runner SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_compile_options(opsieve_oracle PRIVATE -O3 -fno-trapping-math)
target_compile_options(opsieve_core PRIVATE -O3)
target_compile_options(opsieve_generators PRIVATE -O3)
# Little of a run's time is spent in these, so they are compiled for less.
foreach(layer ops repro onnx_io cli)
  target_compile_options(opsieve_${layer} PRIVATE -O1)
endforeach()


add_library(opsieve_kernel INTERFACE)
target_include_directories(opsieve_kernel INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(opsieve_kernel INTERFACE cxx_std_20)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

# What runs beside a target. It uses no library of the engine's, and carries its own C++ runtime,
# so that a target may bring a newer one.
function(opsieve_runtime target name)
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/layers/targets)
  target_link_libraries(${target} PRIVATE opsieve_kernel ${CMAKE_DL_LIBS} ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${OPSIEVE_RUNTIME_DIR} RUNTIME_OUTPUT_DIRECTORY ${OPSIEVE_RUNTIME_DIR})
endfunction()

# The worker's side of the socket, for plug-ins, for Python and for users' test programs.
file(GLOB child_sources CONFIGURE_DEPENDS worker/child/*.cc)
list(FILTER child_sources EXCLUDE REGEX "/(main|blocks|coverage|python).cc$")
add_library(opsieve_child STATIC ${child_sources})
target_include_directories(opsieve_child PUBLIC ${PROJECT_BINARY_DIR}/layers/worker ${PROJECT_BINARY_DIR}/layers/core)
target_compile_definitions(opsieve_child PRIVATE OPSIEVE_C_ABI_ONLY)
target_link_libraries(opsieve_child PUBLIC opsieve_kernel opsieve_wire ${CMAKE_DL_LIBS})
set_target_properties(opsieve_child PROPERTIES CXX_VISIBILITY_PRESET hidden UNITY_BUILD ${OPSIEVE_UNITY})

add_executable(opsieve_worker_program worker/child/main.cc worker/child/blocks.cc worker/child/coverage.cc)
opsieve_runtime(opsieve_worker_program opsieve-worker opsieve_child -static-libstdc++ -static-libgcc)
target_link_options(opsieve_worker_program PRIVATE
  LINKER:--export-dynamic-symbol=__sanitizer_cov_*,--export-dynamic-symbol=__sancov_lowest_stack)
add_library(opsieve_support MODULE worker/child/python.cc)
opsieve_runtime(opsieve_support support opsieve_child -static-libstdc++ -static-libgcc)
foreach(target opsieve_worker_program opsieve_support)
  target_compile_definitions(${target} PRIVATE OPSIEVE_C_ABI_ONLY)
  # Unused parts of the static C++ runtime would ask another machine for a newer C library.
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--exclude-libs,ALL)
endforeach()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/targets)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/targets ${PROJECT_BINARY_DIR}/layers/targets/targets SYMBOLIC)
file(GLOB eigen_sources CONFIGURE_DEPENDS targets/eigen/*.cc)
add_library(opsieve_eigen MODULE ${eigen_sources})
opsieve_runtime(opsieve_eigen eigen Eigen3::Eigen)
set_target_properties(opsieve_eigen PROPERTIES UNITY_BUILD ${OPSIEVE_UNITY} UNITY_BUILD_BATCH_SIZE 32)
# With its fast math, Eigen takes the square root of infinity for NaN.
target_compile_definitions(opsieve_eigen PRIVATE EIGEN_FAST_MATH=0)
# Integer kernels wrap around, as PyTorch's do.
target_compile_options(opsieve_eigen PRIVATE -fwrapv -fvisibility=hidden)
file(MAKE_DIRECTORY ${OPSIEVE_RUNTIME_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${OPSIEVE_RUNTIME_DIR}/python SYMBOLIC)
# `export` copies the adapters into the programs that it writes.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/targets ${OPSIEVE_RUNTIME_DIR}/targets SYMBOLIC)

# A plug-in for a library under `prefix`, which stays off the search path: it has its own Abseil.
function(opsieve_optional_target name prefix)
  file(GLOB sources CONFIGURE_DEPENDS targets/${name}/*.cc)
  add_library(opsieve_${name} MODULE ${sources})
  list(TRANSFORM ARGN REPLACE "(.+)" "${prefix}/lib/lib\\1.so" OUTPUT_VARIABLE libraries)
  opsieve_runtime(opsieve_${name} ${name} ${libraries})
  target_include_directories(opsieve_${name} SYSTEM PRIVATE ${prefix}/include)
endfunction()

set(OPSIEVE_LIBTORCH "" CACHE PATH "Where libtorch is, for the libtorch target")
if(OPSIEVE_LIBTORCH)
  opsieve_optional_target(libtorch ${OPSIEVE_LIBTORCH} torch_cpu c10)
  target_include_directories(opsieve_libtorch SYSTEM PRIVATE
    ${OPSIEVE_LIBTORCH}/include/torch/csrc/api/include)
  opsieve_embed(opsieve_libtorch pytorch_ops.h kPyTorchOps python/opsieve/targets/pytorch_ops.txt)
  # The time goes into libtorch, and its headers are slow to optimise.
  target_compile_options(opsieve_libtorch PRIVATE -O0)
endif()
set(OPSIEVE_ONEDNN "" CACHE PATH "Where oneDNN is, for the onednn target")
if(OPSIEVE_ONEDNN)
  opsieve_optional_target(onednn ${OPSIEVE_ONEDNN} dnnl)
endif()
set(OPSIEVE_GGML "" CACHE PATH "Where ggml is, for the ggml target")
if(OPSIEVE_GGML)
  opsieve_optional_target(ggml ${OPSIEVE_GGML} ggml-base ggml-cpu)
endif()
# It opens its library when it runs, so it needs nothing of ONNX Runtime's to build.
if(OPSIEVE_ONNX)
  add_library(opsieve_onnxruntime MODULE targets/onnxruntime/api.cc targets/onnxruntime/session.cc)
  opsieve_runtime(opsieve_onnxruntime onnxruntime)
endif()

include(cmake/gpu.cmake)

add_library(opsieve_main OBJECT cli/main.cc)
target_link_libraries(opsieve_main PUBLIC opsieve_cli PRIVATE CLI11::CLI11)
target_compile_definitions(opsieve_main PRIVATE OPSIEVE_VERSION="${PROJECT_VERSION}")
# Parsing flags needs no speed, and optimising CLI11 is the longest step of the build.
target_compile_options(opsieve_main PRIVATE -O0)

# The linker keeps the first copy of each inline function, so the optimised layers have to come before
# a program's own objects, which may not be.
function(opsieve_link_optimised_first target)
  target_link_options(${target} PRIVATE "SHELL:-Wl,--whole-archive $<TARGET_FILE:opsieve_oracle> \
    $<TARGET_FILE:opsieve_core> $<TARGET_FILE:opsieve_generators> $<TARGET_FILE:opsieve_worker> \
    $<TARGET_FILE:opsieve_properties> $<TARGET_FILE:opsieve_runner> -Wl,--no-whole-archive")
endfunction()

# opsieve, with the properties that the further sources register.
function(opsieve_executable name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE opsieve_main)
  opsieve_link_optimised_first(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${opsieve_BINARY_DIR}/bin)
  add_dependencies(${name} opsieve_worker_program opsieve_support opsieve_eigen)
  if(OPSIEVE_ONNX)
    add_dependencies(${name} opsieve_onnxruntime)
  endif()
endfunction()
opsieve_executable(opsieve)

# For users' own test programs, which are their own workers.
file(GLOB testing_sources CONFIGURE_DEPENDS testing/*.cc)
add_library(opsieve_testing SHARED ${testing_sources})
target_include_directories(opsieve_testing PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(opsieve_testing PUBLIC opsieve_kernel PRIVATE opsieve_fuzz opsieve_onnx_io opsieve_child)
set_target_properties(opsieve_testing PROPERTIES OUTPUT_NAME opsieve CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ${OPSIEVE_UNITY} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

foreach(name domains graphs reference)
  add_executable(bench_${name} EXCLUDE_FROM_ALL bench/${name}.cc)
  target_link_libraries(bench_${name} PRIVATE opsieve_repro)
endforeach()
target_include_directories(bench_domains PRIVATE ${PROJECT_SOURCE_DIR})

add_library(bench_tiled MODULE EXCLUDE_FROM_ALL bench/tiled_plugin.cc)
target_link_libraries(bench_tiled PRIVATE opsieve_kernel ${CMAKE_DL_LIBS})
set_target_properties(bench_tiled PROPERTIES PREFIX "")

include(cmake/package.cmake)

if(OPSIEVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
