#include <ostream>

#include "ebb/core/tensor.hpp"

namespace ebb {
namespace {

/// Past this many elements, only the ends of each axis are shown.
constexpr Index most_shown = 1000, shown_at_each_end = 3;

std::string element_text(const Tensor& x, Index offset) {
    return detail::with_stored_type(x.dtype(), [&]<class T>(T) {
        const T element = detail::in<T>(x)[offset];
        if constexpr (!std::is_integral_v<T>) {
            return fmt::format("{:.6g}", +element);
        } else {
            return fmt::format("{}", element);
        }
    });
}

void append_block(std::string& text, const Tensor& x, int axis, Index block) {
    if (axis == x.rank()) {
        text += element_text(x, block);
        return;
    }
    const Index length = x.shape(axis);
    const std::string separator = axis + 1 == x.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
    text += '[';
    for (Index i = 0; i < length; ++i) {
        if (i > 0) text += separator;
        if (x.size() > most_shown && i == shown_at_each_end && length > 2 * shown_at_each_end) {
            text += "..." + separator;
            i = length - shown_at_each_end;
        }
        append_block(text, x, axis + 1, block * length + i);
    }
    text += ']';
}

}  // namespace

std::string to_string(const Tensor& x) {
    std::string text = x.size() == 0 ? "[]" : "";
    if (x.size() > 0) append_block(text, x, 0, 0);
    return fmt::format("{} {}{}", text, x.dtype(), x.shape());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const Real& x) { return stream << detail::primal(x); }

}  // namespace ebb

fmt::format_context::iterator fmt::formatter<ebb::Real>::format(const ebb::Real& x, format_context& context) const {
    return formatter<double>::format(ebb::detail::primal(x), context);
}
