#include "ebb/core/detail/tape/tracer.hpp"
#include "core/common.hpp"

namespace {

/// Writes each op as a line, with a number for each tensor in the order in which it was first seen.
class Listing final : public detail::Tracer {
public:
    void see(const char* name, const detail::Attributes& attributes, std::span<const detail::Value> inputs,
             detail::Value output) override {
        std::string line = name;
        for (const detail::Value input : inputs) line += " " + label(input);
        line += " > " + label(output);
        for (const auto& [key, setting] : attributes.listed) {
            if (const Index* whole = std::get_if<Index>(&setting)) line += fmt::format(" {}={}", key, *whole);
        }
        lines.push_back(line);
    }

    std::vector<std::string> lines;

private:
    std::string label(detail::Value x) {
        if (x.tensor == nullptr) return "real";
        const auto same = [&](T known) { return &detail::storage_of(known) == &detail::storage_of(*x.tensor); };
        const auto position = std::find_if(seen_.begin(), seen_.end(), same) - seen_.begin();
        if (position == std::ssize(seen_)) seen_.push_back(*x.tensor);
        return std::to_string(position);
    }

    std::vector<Tensor> seen_;
};

}  // namespace

TEST_CASE("a tracer sees every op under its own name, with its inputs and attributes") {
    const Tensor x = ones({4, 6}), rows = tensor({2, 0}, i64);
    Listing listing;
    Tensor y = softmax(reshape(gather(x, rows), {3, 4}), 0);
    set_row(y, 1, row(y, 2));
    const Tensor mask = y > y;
    sum(tanh(y));
    CHECK(listing.lines == std::vector<std::string>{
                               "gather 0 > 1 axis=0",
                               "reshape 1 > 2",
                               "softmax 2 > 3 first=0 last=1 keep=0",
                               "row 3 > 4 axis=0 begin=2 count=1 step=1",
                               "broadcast_to 4 > 5",
                               "set_row 3 5 > 6 axis=0 begin=1 count=1 step=1",
                               "> 6 6 > 7 comparison=2 swapped=1",
                               "tanh 6 > 8",
                               "sum 8 > real",
                           });
}
