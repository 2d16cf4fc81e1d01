// What every C++ side of the benchmark shares: a list of cases, and a main function that measures them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace bench {

/// What a call computed, to be compared with the other sides: a value, and arrays in row-major order.
struct Outcome {
    double value = 0;
    std::vector<std::vector<double>> arrays = {};
};

/// A workload with its inputs in place.
struct Case {
    std::function<void(std::int64_t calls)> repeat;
    std::function<Outcome()> call_and_read;
    double flops = 0;  ///< Per call, where the side knows it.
};

/// Keeps the compiler from dropping the work behind `result`, or from hoisting it out of a loop.
template <class T>
void keep(const T& result) {
    asm volatile("" : : "r"(&result) : "memory");
}

/// `call()` is what is timed; `read` turns its result into an Outcome, off the clock.
template <class Call, class Read>
Case make_case(Call call, Read read) {
    auto shared = std::make_shared<Call>(std::move(call));
    return {.repeat =
                [shared](std::int64_t calls) {
                    Call& body = *shared;
                    for (std::int64_t i = 0; i < calls; ++i) keep(body());
                },
            .call_and_read = [shared, read] { return read((*shared)()); }};
}

/// The sizes that a sweep asks of a case. Empty for the standard workload.
class Sizes {
public:
    explicit Sizes(std::vector<std::ptrdiff_t> values = {}) : values_(std::move(values)) {}
    std::ptrdiff_t get(std::size_t position, std::ptrdiff_t standard) const {
        return position < values_.size() ? values_[position] : standard;
    }

private:
    std::vector<std::ptrdiff_t> values_;
};

/// The cases of one side, each named `workload/variant`. Inputs are built only when a case is opened.
class Suite {
public:
    struct Entry {
        std::string name;
        std::function<Case(const Sizes&)> open;
    };

    void add(std::string name, std::function<Case(const Sizes&)> open) {
        entries_.push_back({std::move(name), std::move(open)});
    }
    void add(std::string name, const std::function<Case()>& open) {
        add(std::move(name), [open](const Sizes&) { return open(); });
    }
    const std::vector<Entry>& entries() const { return entries_; }

private:
    std::vector<Entry> entries_;
};

/// With `--serve`, answers the driver (bench/driver/worker.py has the protocol). Otherwise times the cases whose
/// names contain one of the arguments and prints a line for each.
int run(const Suite& suite, int argc, char** argv);

}  // namespace bench
