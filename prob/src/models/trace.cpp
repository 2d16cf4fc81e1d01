#include "ebb/prob/trace.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "models/survey.hpp"

namespace ebb {

using detail::fail, detail::Site, detail::SiteName;

std::string detail::to_string(const SiteName& name) {
    if (name.i == SiteName::no_index) return std::string(name.text);
    if (name.j == SiteName::no_index) return fmt::format("{}[{}]", name.text, name.i);
    return fmt::format("{}[{},{}]", name.text, name.i, name.j);
}

std::string detail::place(const Site* first, const Site* next) {
    return next == first ? "before the first site" : fmt::format("after site '{}'", next[-1].label());
}

namespace {

constexpr const char* same_sites = "a model must visit the same sites on every call";

[[noreturn, gnu::cold]] void site_changed(const Site* first, const Site* next, const Site* end, const SiteName& name,
                                          const Shape& shape) {
    const std::string label = to_string(name);
    if (std::any_of(first, next, [&](const Site& site) { return site.label() == label; })) {
        fail("model: the site name '{}' is used twice", label);
    }
    if (next == end) fail("model: expected no more sites, got '{}'; {}", label, same_sites);
    if (!next->is_named(name)) fail("model: expected site '{}', got '{}'; {}", next->label(), label, same_sites);
    if (next->shape != shape) {
        fail("model: expected site '{}' to have shape {}, got {}; {}", label, next->shape, shape, same_sites);
    }
    fail("model: site '{}' has changed its role or its kind of support; {}", label, same_sites);
}

}  // namespace

Trace::Trace(const std::vector<Site>& sites, const Tensor& position, const LogDensityOptions& options,
             detail::Survey* survey)
    : begin_(sites.data()),
      next_(begin_),
      end_(begin_ + sites.size()),
      position_(&position),
      linked_(options.linked),
      jacobian_(options.linked && options.jacobian),
      survey_(survey) {}

const Site& Trace::visit(const SiteName& name, Site::Role role, const Support& support, const Shape& shape) {
    if (survey_ != nullptr && survey_->found != nullptr) {
        survey_->add_site(name, role, support, shape);
        begin_ = survey_->found->data();
        end_ = begin_ + survey_->found->size();
        next_ = end_ - 1;
    }
    if (next_ == end_ || !next_->is_named(name) || next_->role != role || next_->kind != support.kind ||
        next_->shape != shape || (next_->unconstrained && !support.is_real_line())) {
        site_changed(begin_, next_, end_, name, shape);
    }
    return *next_++;
}

void Trace::visit_observed(const SiteName& name) {
    visit(name, Site::Role::observed, {}, {});
    if (survey_ != nullptr) survey_->observation_is_named = true;
}

void Trace::visit_generated(const SiteName& name, detail::FunctionRef<Argument()> make) {
    const Site& site = visit(name, Site::Role::generated, {}, {});
    if (survey_ == nullptr || survey_->kept == nullptr) return;
    const Tensor made = detail::constant(make());
    detail::require_drawable(site.label(), made.shape());
    survey_->kept->generated_shapes.push_back(made.shape());
    survey_->keep(made);
}

Support Trace::narrowed(const SiteName& name, const Support& own, const Support& asked) {
    if (own.is_real_line()) return asked;
    if (own.kind != Support::Kind::interval && own.kind != asked.kind) {
        fail("sample: expected a support for site '{}' of its distribution's own kind, since that is not an interval",
             to_string(name));
    }
    // Other links take no bounds, or none that differ along a vector. There the prior itself rejects what it must.
    const bool uneven = own.lower.is_tensor() || own.upper.is_tensor();
    if (asked.kind != Support::Kind::interval && (asked.kind != Support::Kind::ordered || uneven)) return asked;

    const auto tighter = [](const Argument& a, const Argument& b, const auto& pick) -> Argument {
        if (a.is_tensor() || b.is_tensor()) return pick(detail::widened(a), detail::widened(b));
        return pick(a.number(), b.number());
    };
    Support both{asked.kind,
                 tighter(own.lower, asked.lower, [](const auto& a, const auto& b) { return maximum(a, b); }),
                 tighter(own.upper, asked.upper, [](const auto& a, const auto& b) { return minimum(a, b); })};
    detail::require_ordered("sample: the overlap of two supports", both.lower, both.upper);
    return both;
}

Real Trace::latent_number(const SiteName& name, const Support& support) {
    if (survey_ != nullptr && survey_->chooses()) return latent_tensor(name, support, {}, {})();
    visit(name, Site::Role::latent, support, {});
    Real x = detail::read_element(*position_, offset_++);
    if (linked_) {
        const Constrained<Real> linked = constrain(support, x);
        x = linked.value;
        if (jacobian_) add_term(linked.log_jacobian, Term::prior);
    }
    if (survey_ != nullptr) survey_->keep(x);
    return x;
}

Tensor Trace::latent_tensor(const SiteName& name, const Support& support, const Shape& least, const Shape& shape) {
    if (!detail::broadcasts_to(least, shape)) {
        fail("sample: expected a shape for site '{}' that its distribution's {} broadcasts to, got {}", to_string(name),
             least, shape);
    }
    const Site& site = visit(name, Site::Role::latent, support, shape);
    const auto take = [&](Index count, const Shape& as) {
        const Index first = std::exchange(offset_, offset_ + count);
        return as == position_->shape() ? *position_ : detail::segment(*position_, first, as);
    };
    Constrained<Tensor> x;
    if (survey_ != nullptr && survey_->chooses()) {
        x = survey_->choose(site, support, linked_);
    } else if (site.unconstrained || !linked_) {
        x.value = take(site.size, shape);
    } else {
        x = constrain(support, take(site.free_size, {site.free_size}), shape);
    }
    if (jacobian_) add_term(x.log_jacobian, Term::prior);
    if (survey_ != nullptr) survey_->keep(x.value);
    return std::move(x.value);
}

void Trace::record(SiteName name, const Real& derived) {
    visit(name, Site::Role::recorded, {}, {});
    if (survey_ != nullptr) survey_->keep(derived);
}

void Trace::record(SiteName name, const Tensor& derived) {
    visit(name, Site::Role::recorded, {}, derived.shape());
    if (survey_ != nullptr) survey_->keep(derived);
}

void Trace::require_fit(const Shape& predicted, const Shape& data) const {
    if (detail::broadcasts_to(predicted, data)) return;
    fail("observe: expected a distribution that broadcasts to the data's shape {}, got one of shape {}, {}", data,
         predicted, place(begin_, next_));
}

void Trace::not_scalar(const SiteName& name, const Shape& shape) {
    fail("sample: site '{}' has no shape, so expected a scalar distribution, got one of shape {}", to_string(name),
         shape);
}

bool Trace::report_term(double term, Term kind) {
    const Index ordinal = kind == Term::observation ? ++survey_->observations
                          : kind == Term::added     ? ++survey_->added_terms
                                                    : 0;
    const bool named = kind == Term::prior || std::exchange(survey_->observation_is_named, false);
    if (std::isfinite(term) || !survey_->fault.empty()) return false;
    const std::string what = named ? fmt::format("site '{}'", next_[-1].label())
                                   : fmt::format("{} {}, {},", kind == Term::added ? "added term" : "observation",
                                                 ordinal, place(begin_, next_));
    survey_->fault = fmt::format("{} has the log-density {}", what, term);
    return true;
}

void Trace::report_datum(double term, double datum) {
    if (report_term(term, Term::observation)) survey_->fault += fmt::format(" at the value {}", datum);
}

void Trace::report_element(const Tensor& data, const Tensor& each) {
    for (const Tensor* suspect : {&data, &each}) {
        if (suspect->shape() != data.shape()) continue;
        const std::vector<double> numbers = stop_gradient(*suspect).to_vector();
        const auto bad = std::find_if(numbers.begin(), numbers.end(), [](double x) { return !std::isfinite(x); });
        if (bad == numbers.end()) continue;
        const Index position = bad - numbers.begin();
        survey_->fault += fmt::format(" at element {} of its data {}, which is {}", position, data.shape(),
                                      detail::in<double>(detail::constant(data))[position]);
        return;
    }
}

Real Trace::finish() const {
    if (next_ != end_) fail("model: expected site '{}', but the model ended; {}", next_->label(), same_sites);
    return total_;
}

}  // namespace ebb
