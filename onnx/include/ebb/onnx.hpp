#pragma once

// Models to and from ONNX files. Link `ebb::onnx`.

#include "ebb/onnx/export.hpp"
#include "ebb/onnx/model.hpp"
