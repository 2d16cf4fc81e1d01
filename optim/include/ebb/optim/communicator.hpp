#pragma once

#include <cstddef>

#include "ebb/core/dtype.hpp"

namespace ebb {

/// What `World` needs of a transport. Every rank makes the same calls in the same order, with the same sizes.
class Communicator {
public:
    virtual ~Communicator() = default;

    virtual int rank() const = 0;
    virtual int size() const = 0;

    /// Fills `all` with the `bytes` at `mine` of each rank, in order of rank.
    virtual void gather(const void* mine, void* all, std::size_t bytes) = 0;
    /// Overwrites `data` with that of rank 0.
    virtual void broadcast(void* data, std::size_t bytes) = 0;
    /// Replaces `count` elements of f32 or f64 by their sums over the ranks: the same bits on each.
    virtual void sum(void* data, std::size_t count, DType dtype) = 0;
};

}  // namespace ebb
