#pragma once
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <sparselens/sparselens.hpp>

using namespace sparselens;

template <class T>
Matrix<T> random_matrix(Index rows, Index cols, unsigned seed = 0, double size = 1) {
  std::mt19937 engine(seed);
  Matrix<T> matrix(rows, cols);
  for (T& value : matrix.values) value = T(size * (double(engine()) / 0x1p31 - 1));
  return matrix;
}
