#include "ebb/core/detail/ops/postponed.hpp"

#include "tape/deferred.hpp"

namespace ebb::detail {
namespace {

class Postponement final : public Deferred {
public:
    static constexpr Form form = Form::postponed;

    explicit Postponement(std::function<Tensor()> make) : make_(std::move(make)) {}

private:
    Tensor expand(const Shape&) override { return make_(); }

    std::function<Tensor()> make_;
};

}  // namespace

Tensor postponed(const Shape& shape, DType dtype, std::function<Tensor()> make) {
    return deferred(std::make_unique<Postponement>(std::move(make)), shape, dtype);
}

}  // namespace ebb::detail
