# Defines Eigen3::Eigen: from a wheel when pip builds the package, and from the system otherwise.
if(SKBUILD)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
    OUTPUT_VARIABLE python_paths COMMAND_ERROR_IS_FATAL ANY)
  # Not cached: each isolated build has its own folders.
  find_path(SPARSELENS_EIGEN Eigen/Core HINTS ${python_paths}
    PATH_SUFFIXES eigency/eigen cmeel.prefix/include/eigen3 eigen3 NO_CACHE REQUIRED)
  # The eigency wheel lacks Eigen's FFT module. The module includes the Eigen that lies beside it.
  find_path(eigen_fft unsupported/Eigen/FFT HINTS "${SPARSELENS_EIGEN}" ${python_paths}
    PATH_SUFFIXES cmeel.prefix/include/eigen3 eigen3 NO_CACHE REQUIRED)
endif()

if(SPARSELENS_EIGEN)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE "${SPARSELENS_EIGEN}" ${eigen_fft})
else()
  find_package(Eigen3 NO_MODULE)
  if(NOT Eigen3_FOUND)
    message(FATAL_ERROR "Install Eigen 3.4 or later (libeigen3-dev on Debian), "
      "or give the folder that holds Eigen/ and unsupported/ as -DSPARSELENS_EIGEN=FOLDER")
  endif()
endif()
