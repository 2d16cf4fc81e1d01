#pragma once

#include <map>
#include <set>
#include <string>

#include "ebb/core/tree.hpp"

namespace ebb::testing {

/// One case of tests/fixtures/<file>.json, in one dtype: tensors by name, from PyTorch.
class Reference {
public:
    Reference(const std::string& file, const std::string& name, DType dtype);

    bool has(const std::string& key) const { return entries_.contains(key); }
    Tensor operator[](const std::string& key);

    void expect(const std::string& key, const Tensor& got);

    /// `model` with the case's state_dict, entry by entry under PyTorch's own names.
    template <class Model>
    Model loaded(const Model& model) {
        Model copy = cast(model, dtype_);
        load(copy);
        return copy;
    }

    /// Compares the parameters of `gradient`, and the state of `model`.
    void expect_trees(detail::TreeRef gradient, detail::TreeRef model);

    void expect_all_used() const;

private:
    void load(detail::TreeRef model);

    std::string name_;
    std::map<std::string, Tensor> entries_;
    DType dtype_;
    std::set<std::string> used_;
};

}  // namespace ebb::testing
