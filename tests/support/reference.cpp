#include "support/reference.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

namespace ebb::testing {
namespace {

struct Cells final : detail::Visitor {
    using OnParam = std::function<void(const std::string&, Param&)>;
    using OnState = std::function<void(const std::string&, State&)>;
    Cells(OnParam for_param, OnState for_state) : on_param(std::move(for_param)), on_state(std::move(for_state)) {}
    void param(Param& cell) override {
        if (on_param) on_param(path(), cell);
    }
    void state(State& cell) override {
        if (on_state) on_state(path(), cell);
    }
    OnParam on_param;
    OnState on_state;
};

const nlohmann::json& cases_in(const std::string& file) {
    static std::map<std::string, nlohmann::json> files;
    nlohmann::json& cases = files[file];
    if (cases.is_null()) cases = nlohmann::json::parse(std::ifstream(EBB_FIXTURES "/" + file + ".json"));
    return cases;
}

}  // namespace

Reference::Reference(const std::string& file, const std::string& name, DType dtype) : name_(name), dtype_(dtype) {
    for (const auto& item : cases_in(file).at(name).items()) {
        const nlohmann::json& values = item.value().at("values");
        entries_[item.key()] =
            tensor(values.get<std::vector<double>>(), item.value().at("shape").get<std::vector<Index>>(),
                   values[0].is_number_integer() ? i64 : dtype);
    }
}

Tensor Reference::operator[](const std::string& key) {
    INFO(name_ << ": " << key);
    REQUIRE(has(key));
    used_.insert(key);
    return entries_.at(key);
}

void Reference::expect(const std::string& key, const Tensor& got) {
    INFO(fmt::format("{} in {}: {}", name_, dtype_, key));
    const Tensor ours = cast(got, f64), theirs = cast((*this)[key], f64);
    // The slope of a bias before a BatchNorm is zero, and both sides have only rounding errors there.
    const double error = max(abs(theirs)) < 1e-13 ? value(max(abs(ours))) : relative_error(ours, theirs);
    CHECK(error < (dtype_ == f32 ? 1e-5 : 1e-10));
}

void Reference::load(detail::TreeRef model) {
    Cells loader([&](const std::string& path, Param& cell) { cell = (*this)[path]; },
                 [&](const std::string& path, State& cell) { cell = (*this)[path]; });
    model.walk(loader);
}

void Reference::expect_trees(detail::TreeRef gradient, detail::TreeRef model) {
    Cells gradients([&](const std::string& path, Param& cell) { expect("d " + path, cell); }, nullptr);
    Cells states(nullptr, [&](const std::string& path, State& cell) { expect("next " + path, cell); });
    gradient.walk(gradients);
    model.walk(states);
}

void Reference::expect_all_used() const {
    INFO(name_);
    CHECK(used_.size() == entries_.size());
}

}  // namespace ebb::testing
