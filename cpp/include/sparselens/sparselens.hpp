#pragma once
#include "sparselens/codec.hpp"
#include "sparselens/coding.hpp"
#include "sparselens/convolution.hpp"
#include "sparselens/coupled.hpp"
#include "sparselens/learning.hpp"
#include "sparselens/patches.hpp"
#include "sparselens/restore.hpp"
