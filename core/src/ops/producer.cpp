#include "ebb/core/detail/ops/producer.hpp"

#include <algorithm>

#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {
namespace {

bool only_moves_elements(std::string_view op) {
    static constexpr std::array<std::string_view, 17> movers{
        "broadcast_to", "cast", "clamp", "concat", "copy",  "crop",  "flip",       "gather",   "masked_select",
        "pad",          "roll", "row",   "slice",  "stack", "where", "take_along", "transpose"};
    return std::find(movers.begin(), movers.end(), op) != movers.end();
}

}  // namespace

const char* producer_among(const Tensor& x, std::initializer_list<std::string_view> suspects) {
    const char* producer = nullptr;
    PoolVector<Slot> waiting;  // A heap. Taking the latest first brings repeats together, so each is visited once.
    for (Slot slot = slot_of(id_of(x)); slot != 0; slot = waiting.empty() ? 0 : waiting.front()) {
        while (!waiting.empty() && waiting.front() == slot) {
            std::pop_heap(waiting.begin(), waiting.end());
            waiting.pop_back();
        }
        const Variable& variable = recorder.variables[slot];
        if (variable.producer == nullptr || variable.written) return nullptr;
        const std::string_view op = variable.producer->name;
        if (std::find(suspects.begin(), suspects.end(), op) != suspects.end()) {
            producer = variable.producer->name;
        } else if (only_moves_elements(op)) {
            for (const Operand& source : variable.producer->operands()) {
                if (source.slot == 0) continue;
                if (source.scalar) return nullptr;
                waiting.push_back(source.slot);
                std::push_heap(waiting.begin(), waiting.end());
            }
        } else {
            return nullptr;
        }
    }
    return producer;
}

}  // namespace ebb::detail
