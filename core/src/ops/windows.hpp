#pragma once

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/windows.hpp"

namespace ebb::detail {

inline void list_window(const Window& window, Attributes& attributes) {
    const auto add = [&](const char* name, Size2d pair) { attributes.add(name, Shape{pair.height, pair.width}); };
    add("size", window.size);
    add("stride", window.stride);
    add("padding", window.padding);
    add("dilation", window.dilation);
}

}  // namespace ebb::detail
