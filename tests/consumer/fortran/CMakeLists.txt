cmake_minimum_required(VERSION 3.21)
project(consumer Fortran)
find_package(clmlp 0.1 REQUIRED COMPONENTS Fortran)
# A project may find the package more than once.
find_package(clmlp 0.1 REQUIRED COMPONENTS Fortran)
add_executable(consumer main.f90)
target_link_libraries(consumer clmlp::fortran)

# A project must be able to export a library that links the module.
add_library(physics INTERFACE)
target_link_libraries(physics INTERFACE clmlp::fortran)
install(TARGETS physics EXPORT physics)
install(EXPORT physics DESTINATION lib/cmake/physics)
