#include "harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>

#include "memory.hpp"
#include "problems.hpp"
#include "timing.hpp"

namespace bench {
namespace {

constexpr double shortest_sample = 1e-3;  // Seconds: long enough for the clock's own cost to vanish.

/// An open case, and what its first two calls showed.
class Measurement {
public:
    explicit Measurement(Case opened) : case_(std::move(opened)) {
        peak_bytes = peak_memory([&] { first_call = seconds_of([&] { case_.repeat(1); }); });
        outcome = case_.call_and_read();
    }

    /// Seconds per call, one figure for each batch of calls, for about `seconds` in all.
    std::vector<double> sample(double seconds) {
        std::vector<double> samples;
        cpu_samples.clear();
        for (double spent = 0; spent < seconds || samples.empty();) {
            const std::clock_t start = std::clock();
            const double elapsed = seconds_of([&] { case_.repeat(batch_); });
            spent += elapsed;
            if (elapsed < shortest_sample) {
                batch_ *= 2;
            } else {
                samples.push_back(elapsed / static_cast<double>(batch_));
                cpu_samples.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC /
                                      static_cast<double>(batch_));
            }
        }
        return samples;
    }

    HeapUse heap_use_per_call() const {
        const HeapUse total = heap_use([&] { case_.repeat(batch_); });
        return {total.allocations / static_cast<double>(batch_), total.bytes / static_cast<double>(batch_)};
    }

    double flops() const { return case_.flops; }

    double first_call = 0;
    double peak_bytes = 0;
    Outcome outcome;
    std::vector<double> cpu_samples;  ///< The last samples, in processor time.

private:
    Case case_;
    std::int64_t batch_ = 1;
};

/// For each array: its size, its norm, and its products with two fixed pseudo-random vectors.
std::vector<double> digest(const Outcome& outcome) {
    std::vector<double> figures;
    for (const auto& array : outcome.arrays) {
        double squares = 0;
        double first = 0;
        double second = 0;
        for (std::size_t i = 0; i < array.size(); ++i) {
            squares += array[i] * array[i];
            first += array[i] * (2 * unit_random(1000, i) - 1);
            second += array[i] * (2 * unit_random(1001, i) - 1);
        }
        figures.insert(figures.end(), {static_cast<double>(array.size()), std::sqrt(squares), first, second});
    }
    return figures;
}

void print_field(const char* key, const std::vector<double>& values) {
    std::printf(" %s=", key);
    for (const double value : values) std::printf("%.17g,", value);
}

Sizes read_sizes(std::istream& words) {
    std::vector<std::ptrdiff_t> sizes;
    for (std::ptrdiff_t size = 0; words >> size;) sizes.push_back(size);
    return Sizes{sizes};
}

Case open_case(const Suite& suite, const std::string& name, const Sizes& sizes) {
    for (const auto& entry : suite.entries()) {
        if (entry.name == name) return entry.open(sizes);
    }
    throw std::invalid_argument("no case is named " + name);
}

void answer(const Suite& suite, std::map<std::string, Measurement>& open, std::istream& request) {
    std::string command;
    std::string name;
    request >> command >> name;
    if (command == "list") {
        for (const auto& entry : suite.entries()) std::printf(" %s=", entry.name.c_str());
    } else if (command == "open") {
        const Measurement& opened = open.try_emplace(name, open_case(suite, name, read_sizes(request))).first->second;
        print_field("first_call", {opened.first_call});
        print_field("peak_bytes", {opened.peak_bytes});
        print_field("flops", {opened.flops()});
        print_field("value", {opened.outcome.value});
        print_field("digest", digest(opened.outcome));
    } else if (command == "time") {
        double seconds = 0;
        request >> seconds;
        print_field("samples", open.at(name).sample(seconds));
        print_field("cpu_samples", open.at(name).cpu_samples);
    } else if (command == "heap") {
        const HeapUse use = open.at(name).heap_use_per_call();
        print_field("allocations", {use.allocations});
        print_field("bytes", {use.bytes});
    } else if (command == "close") {
        open.erase(name);
    } else {
        throw std::invalid_argument("unknown command " + command);
    }
}

void serve(const Suite& suite) {
    std::map<std::string, Measurement> open;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream request(line);
        try {
            answer(suite, open, request);
            std::printf("\n");
        } catch (const std::exception& error) {
            const std::string message = error.what();
            std::printf("error %s\n", message.substr(0, message.find('\n')).c_str());
        }
        std::fflush(stdout);
    }
}

void print_timing(const Suite::Entry& entry, const Sizes& sizes, double seconds) {
    Measurement measurement(entry.open(sizes));
    std::vector<double> samples = measurement.sample(seconds);
    std::sort(samples.begin(), samples.end());
    const double median = samples[samples.size() / 2];
    const HeapUse heap = measurement.heap_use_per_call();
    std::printf("%-32s %12.3f us  best %12.3f  first %10.0f  %7.1f allocations %10.0f B  value %.9g",
                entry.name.c_str(), median * 1e6, samples.front() * 1e6, measurement.first_call * 1e6, heap.allocations,
                heap.bytes, measurement.outcome.value);
    if (measurement.flops() > 0) std::printf("  %.1f GFLOP/s", measurement.flops() / median / 1e9);
    std::printf("\n");
    std::fflush(stdout);
}

int print_timings(const Suite& suite, const std::vector<std::string>& arguments) {
    std::vector<std::string> filters;
    std::vector<std::ptrdiff_t> sizes;
    double seconds = 0.3;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const bool has_value = i + 1 < arguments.size();
        if (arguments[i] == "--seconds" && has_value) {
            seconds = std::stod(arguments[++i]);
        } else if (arguments[i] == "--size" && has_value) {
            sizes.push_back(std::stol(arguments[++i]));
        } else if (arguments[i].starts_with('-')) {
            std::printf("arguments: [--seconds S] [--size N]... [PART_OF_NAME]...\n");
            return arguments[i] == "--help" ? 0 : 2;
        } else {
            filters.push_back(arguments[i]);
        }
    }
    bool any = false;
    for (const auto& entry : suite.entries()) {
        const auto matches = [&](const std::string& filter) { return entry.name.find(filter) != std::string::npos; };
        if (!filters.empty() && std::none_of(filters.begin(), filters.end(), matches)) continue;
        print_timing(entry, Sizes{sizes}, seconds);
        any = true;
    }
    if (!any) throw std::invalid_argument("no case's name contains any of the arguments");
    return 0;
}

}  // namespace

int run(const Suite& suite, int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    try {
        if (arguments != std::vector<std::string>{"--serve"}) return print_timings(suite, arguments);
        serve(suite);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        return 1;
    }
}

}  // namespace bench
