#pragma once

#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/param.hpp"
#include "ebb/optim/rule.hpp"

namespace ebb::detail {

/// The arrays that one step updates, laid end to end.
class StepJobs {
public:
    /// Threads share out whole blocks. So they share no cache line, and the result does not depend on their number.
    static constexpr Index block = 64;

    /// Adds a parameter, or those of its rows that are to be stepped. It changes no value.
    void add(Cell& parameter, const Tensor& gradient, std::span<Tensor> state);

    Index blocks() const { return blocks_; }

    PoolVector<StepJob> jobs;

private:
    void append(const StepJob& job, const void* gradient) {
        jobs.push_back({job.weights, gradient, job.state, blocks_ * block, job.size});
        blocks_ += (job.size + block - 1) / block;
    }

    /// Returns false if the parameter is to be stepped as one array after all.
    bool add_by_rows(const StepJob& whole, const Tensor& gradient, bool sparse);
    void add_part(StepJob job, DType dtype, Index offset, Index size, const void* gradient);
    void add_listed_rows(const StepJob& whole, const TableRows& rows);
    void add_other_rows(const StepJob& whole, const TableRows& rows);
    void add_nonzero_rows(const StepJob& whole, const Tensor& gradient);

    Index blocks_ = 0;
    PoolVector<Tensor> held_;  ///< What the jobs read, besides the gradients themselves.
};

}  // namespace ebb::detail
