#pragma once

// Data sets, batches, file formats, images and progress.

#include "ebb/core.hpp"
#include "ebb/io/batches.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/io/idx.hpp"
#include "ebb/io/mnist.hpp"
#include "ebb/io/png.hpp"
#include "ebb/io/progress.hpp"
