#pragma once

#include "support/canvas.hpp"

namespace examples {

/// A line of text as pen strokes. It starts at the origin, y points up, and capitals are 1 high.
struct Lettering {
    std::vector<Stroke> strokes;
    double width = 0;
};

/// The font covers ASCII. Any other character is drawn as a question mark.
Lettering letter(std::string_view text);

}  // namespace examples
