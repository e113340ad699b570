#pragma once
#include "sparselens/coding.hpp"
#include "sparselens/learning.hpp"
#include "sparselens/patches.hpp"
#include "sparselens/restore.hpp"
