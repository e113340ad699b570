find_package(doctest REQUIRED)
add_executable(sparselens_tests coding.cpp learning.cpp imaging.cpp)
target_link_libraries(sparselens_tests PRIVATE sparselens doctest::doctest Eigen3::Eigen)
target_compile_options(sparselens_tests PRIVATE -O0)
set_source_files_properties(coding.cpp PROPERTIES
  COMPILE_DEFINITIONS DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN)
add_test(NAME sparselens_tests COMMAND sparselens_tests)
