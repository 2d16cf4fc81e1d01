#include "step_jobs.hpp"

#include <algorithm>

#include "ebb/core/sorting.hpp"

namespace ebb::detail {

void StepJobs::add(Cell& parameter, const Tensor& gradient, std::span<Tensor> state) {
    StepJob whole{writable_data(parameter.tensor), nullptr, {}, 0, gradient.size()};
    for (std::size_t k = 0; k < state.size(); ++k) whole.state[k] = writable_data(state[k]);
    const bool sparse = parameter.sparse.load(std::memory_order_relaxed);
    if ((sparse || storage_of(gradient).form == Form::rows) && add_by_rows(whole, gradient, sparse)) return;
    append(whole, in<void>(gradient));
}

bool StepJobs::add_by_rows(const StepJob& whole, const Tensor& gradient, bool sparse) {
    if (const std::optional<TableRows> rows = rows_of(gradient)) {
        add_listed_rows(whole, *rows);
        if (!sparse) add_other_rows(whole, *rows);
        return true;
    }
    if (!sparse || gradient.rank() != 2) return false;
    add_nonzero_rows(whole, gradient);
    return true;
}

void StepJobs::add_part(StepJob job, DType dtype, Index offset, Index size, const void* gradient) {
    job.weights = advanced(job.weights, dtype, offset);
    for (void*& state : job.state) {
        if (state != nullptr) state = advanced(state, dtype, offset);
    }
    job.size = size;
    append(job, gradient);
}

void StepJobs::add_listed_rows(const StepJob& whole, const TableRows& rows) {
    const Tensor& values = held_.emplace_back(rows.values);
    const Index width = values.shape(1);
    const void* next = in<void>(values);
    for (const std::int64_t position : rows.positions.data<std::int64_t>()) {
        add_part(whole, values.dtype(), position * width, width, next);
        next = advanced(next, values.dtype(), width);
    }
}

/// They still move by momentum and decay. Their gradient is read from zeros that take no memory.
void StepJobs::add_other_rows(const StepJob& whole, const TableRows& rows) {
    const DType dtype = rows.values.dtype();
    const void* zeros = in<void>(held_.emplace_back(adopt(new_zeros({whole.size}, whole.size, dtype))));
    const Tensor listed = sort(rows.positions).values;
    const Index width = rows.values.shape(1);
    Index begin = 0;
    for (Index i = 0; i <= listed.size(); ++i) {
        const Index end = i < listed.size() ? in<std::int64_t>(listed)[i] * width : whole.size;
        if (begin != end) add_part(whole, dtype, begin, end - begin, zeros);
        begin = end + width;
    }
}

/// A gradient that has been through other ops no longer says which rows were read, but its values do.
void StepJobs::add_nonzero_rows(const StepJob& whole, const Tensor& gradient) {
    const Index width = gradient.shape(1);
    with_float_type(gradient.dtype(), [&]<class T>(T) {
        const T* elements = in<T>(gradient);
        const auto is_read = [&](Index offset) {
            return std::any_of(elements + offset, elements + offset + width, [](T x) { return x != 0; });
        };
        for (Index begin = 0, end = 0; begin < whole.size; begin = end + width) {
            for (end = begin; end < whole.size && is_read(end);) end += width;
            if (begin != end) add_part(whole, gradient.dtype(), begin, end - begin, elements + begin);
        }
    });
}

}  // namespace ebb::detail
