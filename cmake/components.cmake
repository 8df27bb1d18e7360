# The library's targets. A missing optional dependency disables only its component.

# Without a version: no one range accepts both Eigen 3.4 and Eigen 5.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)

add_library(uniquant_uniquant INTERFACE)
add_library(uniquant::uniquant ALIAS uniquant_uniquant)
target_include_directories(uniquant_uniquant INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(uniquant_uniquant INTERFACE cxx_std_20)
target_link_libraries(uniquant_uniquant INTERFACE Eigen3::Eigen Threads::Threads)

# uniquant_component(name NEEDS variables... LINKS targets... INCLUDES folders...)
function(uniquant_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "NEEDS;LINKS;INCLUDES")
  foreach(need IN LISTS arg_NEEDS)
    if(NOT ${need})
      string(REGEX REPLACE "_(FOUND|INCLUDE_DIR|LIBRARY)$" "" package ${need})
      message(STATUS "uniquant::${name} is disabled: ${package} was not found")
      return()
    endif()
  endforeach()
  add_library(uniquant_${name} INTERFACE)
  add_library(uniquant::${name} ALIAS uniquant_${name})
  target_link_libraries(uniquant_${name} INTERFACE uniquant::uniquant ${arg_LINKS})
  target_include_directories(uniquant_${name} SYSTEM INTERFACE ${arg_INCLUDES})
endfunction()

find_package(xtensor QUIET)
uniquant_component(xtensor NEEDS xtensor_FOUND LINKS xtensor)

find_package(HDF5 QUIET COMPONENTS C)
find_package(LibArchive QUIET)
find_path(RapidJSON_INCLUDE_DIR rapidjson/document.h)
find_path(xxHash_INCLUDE_DIR xxhash.h)
uniquant_component(config NEEDS RapidJSON_INCLUDE_DIR INCLUDES ${RapidJSON_INCLUDE_DIR})

# Each adapter needs the container's libraries, and its own.
set(container_needs LibArchive_FOUND RapidJSON_INCLUDE_DIR xxHash_INCLUDE_DIR)
uniquant_component(inference NEEDS ${container_needs}
  LINKS LibArchive::LibArchive INCLUDES ${RapidJSON_INCLUDE_DIR} ${xxHash_INCLUDE_DIR})
uniquant_component(safetensors NEEDS ${container_needs} LINKS uniquant::inference)
uniquant_component(xgboost NEEDS ${container_needs} LINKS uniquant::safetensors)
uniquant_component(keras NEEDS ${container_needs} HDF5_FOUND LINKS uniquant::safetensors hdf5::hdf5)

find_package(Snappy QUIET)
find_path(protozero_INCLUDE_DIR protozero/pbf_reader.hpp)
find_path(ISAL_INCLUDE_DIR isa-l/crc.h)
find_library(ISAL_LIBRARY isal)
set(tensorflow_needs Snappy_FOUND protozero_INCLUDE_DIR ISAL_INCLUDE_DIR ISAL_LIBRARY)
uniquant_component(tensorflow NEEDS ${container_needs} ${tensorflow_needs}
  LINKS uniquant::safetensors Snappy::snappy ${ISAL_LIBRARY}
  INCLUDES ${protozero_INCLUDE_DIR} ${ISAL_INCLUDE_DIR})
uniquant_component(model NEEDS ${container_needs} HDF5_FOUND ${tensorflow_needs}
  LINKS uniquant::keras uniquant::tensorflow)

if(UNIQUANT_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
  uniquant_component(cuda NEEDS CUDAToolkit_FOUND)
endif()
if(TARGET uniquant_cuda)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which is the first to know that nvcc has C++20
    target_compile_options(uniquant_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  else()
    target_compile_features(uniquant_cuda INTERFACE cuda_std_20)
  endif()
  # Only Eigen needs this, in a source file that also includes the CPU's headers.
  target_compile_options(uniquant_cuda INTERFACE
    $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr>)
endif()
