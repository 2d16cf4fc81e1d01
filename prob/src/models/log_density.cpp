#include "ebb/prob/log_density.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/jacobian.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/solvers.hpp"
#include "models/survey.hpp"

namespace ebb {

using detail::fail, detail::Site, detail::Survey;

namespace {

constexpr int start_attempts = 100;

Index width(const Site& site, bool linked) {
    return site.role != Site::Role::latent ? 0 : linked ? site.free_size : site.size;
}

/// Runs `body`. If the position is one that the model rejects, tells `rejected` why.
template <class Body, class Rejected>
auto unless_rejected(const Body& body, const Rejected& rejected) -> decltype(body()) {
    try {
        return body();
    } catch (const InvalidParameter& error) {
        return rejected(error);
    } catch (const MatrixError& error) {
        return rejected(error);
    } catch (const SolverError& error) {
        return rejected(error);
    }
}

[[noreturn]] void no_start(const std::string& fault) {
    throw InvalidParameter(
        fmt::format("model: found no start with a finite density in {} tries: {}", start_attempts, fault));
}

}  // namespace

void detail::require_drawable(std::string_view label, const Shape& shape) {
    if (shape.rank() > Shape::max_rank - 2) {
        fail("model: expected site '{}' to have at most {} axes, got {}", label, Shape::max_rank - 2, shape);
    }
}

void detail::KeptValues::for_each(const std::vector<Site>& sites,
                                  FunctionRef<void(const Site&, const Shape&, Index)> visit) const {
    auto next_shape = generated_shapes.begin();
    Index first = 0;
    for (const Site& site : sites) {
        if (site.role == Site::Role::observed) continue;
        const Shape& shape = site.role == Site::Role::generated ? *next_shape++ : site.shape;
        visit(site, shape, first);
        first += element_count(shape);
    }
}

std::optional<double> Survey::run(const Model& model, const std::vector<Site>& sites, const LogDensityOptions& options,
                                  const Tensor& position) {
    Trace trace(sites, position, options, this);
    return unless_rejected(
        [&]() -> std::optional<double> {
            model(trace);
            return value(trace.finish());
        },
        [&](const Error& error) {
            rejection = fmt::format("{}, {}", place(trace.begin_, trace.next_), error.what());
            if (fault.empty()) fault = rejection;
            return std::nullopt;
        });
}

void Survey::add_site(const SiteName& name, Site::Role role, const Support& support, const Shape& shape) {
    const std::string label = to_string(name);
    const auto negative = [](Index index) { return index < 0 && index != SiteName::no_index; };
    if (name.text.empty() || negative(name.i) || negative(name.j)) {
        fail("model: expected a site name that is not empty and has no negative index, got '{}'", label);
    }
    require_drawable(label, shape);
    if (!labels_.insert(label).second) fail("model: the site name '{}' is used twice", label);
    Index free_size = 0;
    try {
        free_size = support.free_size(shape);
    } catch (const Error& error) {
        fail("sample: site '{}' cannot be latent. {}", label, error.what());
    }
    const bool unconstrained = role == Site::Role::latent && support.is_real_line();
    found->push_back({std::string(name.text), name.i, name.j, role, support.kind, unconstrained,
                      unconstrained && shape.empty(), shape, role == Site::Role::observed ? 0 : element_count(shape),
                      free_size});
}

Constrained<Tensor> Survey::choose(const Site& site, const Support& support, bool linked) {
    if (stored) return {stored(site), 0};
    Tensor free;
    if (const auto entry = given->find(site.label()); entry != given->end()) {
        if (!broadcasts_to(entry->second.shape(), site.shape)) {
            fail("start: expected site '{}' to have shape {}, got {}", entry->first, site.shape, entry->second.shape());
        }
        free = unconstrain(support, broadcast_to(constant(entry->second), site.shape));
    } else {
        free = uniform({site.free_size}, -2, 2, f64, *rng);
    }
    Constrained<Tensor> x = constrain(support, free, site.shape);
    const std::span<const double> numbers = (linked ? free : x.value).data<double>();
    chosen.insert(chosen.end(), numbers.begin(), numbers.end());
    return x;
}

void Survey::keep(const Tensor& x) {
    if (kept == nullptr) return;
    const Tensor numbers = constant(x);
    kept->numbers.insert(kept->numbers.end(), in<double>(numbers), in<double>(numbers) + numbers.size());
}

LogDensity::LogDensity(Model model, LogDensityOptions options)
    : model_(std::move(model)), options_(std::move(options)) {
    if (!model_) fail("log_density: expected a model, got an empty function");
    Rng rng;
    for (int attempt = 1;; ++attempt) {
        Survey survey;
        survey.found = &sites_;
        survey.rng = &rng;
        survey.given = &options_.start;
        sites_.clear();
        if (survey.run(*this, {})) break;
        if (attempt == start_attempts) no_start(survey.fault);
    }
    for (const Site& site : sites_) size_ += width(site, options_.linked);
    for (const auto& entry : options_.start) {
        const auto is_it = [&](const Site& site) {
            return site.role == Site::Role::latent && site.label() == entry.first;
        };
        if (std::none_of(sites_.begin(), sites_.end(), is_it)) fail("start: no latent site is named '{}'", entry.first);
    }
}

void LogDensity::require_position(const Tensor& position) const {
    if (position.rank() != 1 || position.size() != size_ || position.dtype() != f64) {
        fail("log_density: expected a position of shape [{}] in f64, got {} in {}", size_, position.shape(),
             position.dtype());
    }
}

Real LogDensity::operator()(const Tensor& position) const {
    require_position(position);
    return unless_rejected(
        [&] {
            Trace trace(sites_, position, options_, nullptr);
            model_(trace);
            return trace.finish();
        },
        [](const Error&) { return -detail::infinity; });
}

ValueAndGradient<Tensor> LogDensity::value_and_gradient(const Tensor& position) const {
    require_position(position);
    if (!options_.forward) return ebb::value_and_gradient(*this, position);
    double density = 0;
    const auto keeping_value = [&](const Tensor& at) {
        const Real result = (*this)(at);
        density = value(result);
        return result;
    };
    Tensor derivative = jacobian(keeping_value, position, {.mode = JacobianMode::forward});
    return {density, std::move(derivative)};
}

double LogDensity::value_and_gradient(std::span<const double> position, std::span<double> gradient) const {
    if (std::ssize(position) != size_ || std::ssize(gradient) != size_) {
        fail("log_density: expected a position and a gradient of {} numbers, got {} and {}", size_, position.size(),
             gradient.size());
    }
    Tensor at = detail::uninitialised({size_}, f64);
    std::copy_n(position.data(), size_, detail::out<double>(at));
    const ValueAndGradient<Tensor> result = value_and_gradient(at);
    std::copy_n(detail::in<double>(result.gradient), size_, gradient.data());
    return result.value;
}

std::map<std::string, Tensor> LogDensity::values(const Tensor& position) const {
    require_position(position);
    detail::KeptValues kept;
    Survey survey;
    survey.kept = &kept;
    if (!survey.run(*this, stop_gradient(position))) throw InvalidParameter("values: " + survey.fault);
    std::map<std::string, Tensor> named;
    kept.for_each(sites_, [&](const Site& site, const Shape& shape, Index first) {
        named[site.label()] = tensor(std::span(kept.numbers).subspan(first, detail::element_count(shape)), shape, f64);
    });
    return named;
}

Tensor LogDensity::start(Rng& rng) const {
    for (int attempt = 1;; ++attempt) {
        Survey survey;
        survey.rng = &rng;
        survey.given = &options_.start;
        if (survey.run(*this, {}) && survey.fault.empty()) {
            Tensor position = tensor(survey.chosen, f64);
            const ValueAndGradient<Tensor> at = value_and_gradient(position);
            const double* derivative = detail::in<double>(at.gradient);
            for (const Site& site : sites_) {
                const double* first = std::exchange(derivative, derivative + width(site, options_.linked));
                const double* bad = std::find_if(first, derivative, [](double x) { return !std::isfinite(x); });
                if (bad != derivative) survey.fault = fmt::format("site '{}' has the gradient {}", site.label(), *bad);
            }
            if (!std::isfinite(at.value)) survey.fault = fmt::format("the terms sum to {}", at.value);
            if (survey.fault.empty()) return position;
        }
        if (attempt == start_attempts) no_start(survey.fault);
    }
}

}  // namespace ebb
