find_package(doctest QUIET)
if(NOT doctest_FOUND)
  message(STATUS "The tests are disabled: doctest was not found")
  return()
endif()

add_library(test_main STATIC support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest uniquant::uniquant)
target_include_directories(test_main PUBLIC .)

# uniquant_test(name source [LINKS targets...] [FLAGS options...])
function(uniquant_test name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LINKS;FLAGS")
  uniquant_program(test_${name} SOURCES ${source} LINKS test_main ${arg_LINKS})
  target_compile_options(test_${name} PRIVATE ${arg_FLAGS})
  target_link_options(test_${name} PRIVATE ${arg_FLAGS})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  set(native -march=native)
endif()

uniquant_test(parity tensor/parity_test.cpp)
uniquant_test(parity_fast_math tensor/parity_test.cpp FLAGS -O3 ${native} -ffast-math)
set_target_properties(test_parity_fast_math PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
uniquant_test(numerics tensor/numerics_test.cpp)
uniquant_test(inputs tensor/inputs_test.cpp)
uniquant_test(compress tensor/compress_test.cpp FLAGS ${native} -ffast-math)
uniquant_test(linear linear/linear_test.cpp)
uniquant_test(calibration calibration/calibration_test.cpp)
if(TARGET uniquant::config)
  uniquant_test(config calibration/config_test.cpp LINKS uniquant::config)
endif()
uniquant_program(calibration_probe SOURCES calibration/probe.cpp LINKS uniquant::uniquant)
if(TARGET uniquant::xtensor)
  uniquant_test(xtensor tensor/xtensor_test.cpp LINKS uniquant::xtensor)
endif()

find_path(SIMDe_INCLUDE_DIR simde/x86/avx512.h)
include(CheckCXXSourceRuns)
if(NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx2"); }]] UNIQUANT_HOST_AVX2)
endif()
if(SIMDe_INCLUDE_DIR AND UNIQUANT_HOST_AVX2)
  uniquant_test(emulated_avx512 tensor/emulated_avx512_test.cpp
    FLAGS -mavx2 -mfma -mf16c -Wno-psabi -Wno-ignored-attributes -Wno-keyword-macro
    -Wno-unused-parameter)
endif()

# A misused format does not compile, and says why.
add_library(misuse OBJECT EXCLUDE_FROM_ALL misuse/formats.cpp)
target_link_libraries(misuse PRIVATE uniquant::uniquant)
set_target_properties(misuse PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME misuse COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target misuse)
set_tests_properties(misuse PROPERTIES PASS_REGULAR_EXPRESSION
  "2 to 8 bits.*positive even number.*scales are uniquant::bfloat16.*an input is an Eigen")

if(TARGET uniquant::model)
  # Unoptimized and as one source, they build in a fifth of the time. The command's tests run the
  # same code optimized.
  set(sources model/model_test.cpp model/tensorflow_test.cpp model/layers_test.cpp model/threads_test.cpp)
  uniquant_test(model "${sources}" LINKS uniquant::model FLAGS -O0)
  set_target_properties(test_model PROPERTIES UNITY_BUILD ON
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
    add_test(NAME threads COMMAND test_model --source-file=*threads_test.cpp)
    add_custom_target(test_threads DEPENDS test_model)
  endif()
  target_compile_definitions(test_model PRIVATE UNIQUANT_ROOT="${PROJECT_SOURCE_DIR}")
endif()

if(TARGET uniquant::xgboost)
  # With the flags that do the most harm, since its bytes must not depend on any.
  uniquant_test(trees model/trees_test.cpp LINKS uniquant::xgboost FLAGS ${native} -ffast-math)
endif()

if(TARGET uniquant::model)
  uniquant_program(fuzz SOURCES fuzz/fuzz.cpp LINKS uniquant::model)
  set_target_properties(fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
  if(UNIQUANT_FUZZ)
    # RapidJSON adds offsets to null pointers.
    set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
    target_compile_options(fuzz PRIVATE ${sanitizers} -O1)
    target_link_options(fuzz PRIVATE ${sanitizers})
    target_compile_definitions(fuzz PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION _GLIBCXX_ASSERTIONS)
  endif()
endif()

if(TARGET uniquant::model)  # only so that clang-tidy knows how the packages' consumer is compiled
  uniquant_objects(consumer LINKS uniquant::model
    SOURCES ../test_package/model.cpp ../test_package/tensors.cpp ../test_package/tuned.cpp)
  set_target_properties(consumer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_subdirectory(cuda)
if(TARGET uniquant::model)
  add_subdirectory(snippets)
endif()

function(uniquant_pytest name pytest)
  if(pytest AND TARGET uniquant_cli)
    add_test(NAME ${name} COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/${name})
    set(environment UNIQUANT=$<TARGET_FILE:uniquant_cli> PYTHONDONTWRITEBYTECODE=1
      UNIQUANT_PROBE=$<TARGET_FILE:calibration_probe> UNIQUANT_TORCH=${PROJECT_BINARY_DIR}/torch/bin/python)
    if(TARGET example_classify)
      list(APPEND environment UNIQUANT_CLASSIFY=$<TARGET_FILE:example_classify>)
    endif()
    if(TARGET uniquant_simulated)
      list(APPEND environment UNIQUANT_SIMULATED=$<TARGET_FILE:uniquant_simulated>
        UNIQUANT_WITHOUT_CUDA=$<TARGET_FILE:uniquant_without_cuda>)
    endif()
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" COST 100)
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "not set up; see docs/development.md")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "not set up")
  endif()
endfunction()

find_program(UNIQUANT_PYTEST NAMES pytest-3 pytest)
set(UNIQUANT_FRAMEWORKS_PYTEST "" CACHE FILEPATH "A pytest that has Keras, tf-keras and ONNX Runtime")
uniquant_pytest(cli "${UNIQUANT_PYTEST}")
uniquant_pytest(frameworks "${UNIQUANT_FRAMEWORKS_PYTEST}")
