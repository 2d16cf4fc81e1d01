#pragma once

#include "ebb/core/detail/base/index.hpp"

namespace ebb::detail {

/// The sizes at which ebb changes how it computes. Tests move them, while no other thread uses the library, to run
/// small inputs through the code for large ones and the reverse.
struct Thresholds {
    /// A thread pays for its start once it has about this many nanoseconds of work.
    double thread_nanoseconds = 4000;

    /// From this many multiply-adds on, the call of a oneDNN primitive costs little beside its work...
    double onednn_work = 1 << 20;
    /// ...unless a side of the product is shorter than this, or two are no longer than twice this.
    Index onednn_side = 16;
    /// oneDNN shares out a product with a side shorter than this badly, so ebb gives each thread a block of it.
    Index onednn_threaded_side = 256;
    /// Our own product works on this many rows of its right operand at a time, so that they stay in the cache...
    Index panel_depth = 1024;
    /// ...and on blocks of an operand that has this many elements, which is well past the second-level cache.
    Index vast_elements = 1 << 19;
    /// It turns a transposed left operand round from this many elements on, which no longer fit the first-level cache.
    Index turned_elements = 1 << 14;
    /// A product widens this many elements of a bf16 operand at a time, where it cannot multiply them as they are.
    Index widened_elements = 1 << 18;
    /// With this many channels on both sides, a convolution is worth a change to oneDNN's layouts and back.
    Index onednn_channels = 128;
    /// A depthwise convolution fills its vectors with channels if it has this many, and at most this many padded
    /// pixels.
    Index depthwise_channels = 6, depthwise_pixels = 1 << 15;
    /// A 3 by 3 convolution takes Winograd's method from this many channels on both sides, which hide the transforms of
    /// the images, and from this many pixels in the batch, which hide that of the weight.
    Index winograd_channels = 16, winograd_pixels = 512;
    /// A direct convolution pads a band of this many bytes at a time, which stays in the second-level cache.
    Index padded_buffer_bytes = 256 << 10;
    /// A thread of a recurrent layer takes at least this many sequences.
    Index sequences_per_thread = 4;

    /// Attention works on this many queries by this many keys at a time.
    Index attention_queries = 64, attention_keys = 192;
    /// `linear_cross_entropy` holds the logits of this many classes at a time.
    Index block_classes = 1024;

    /// From here on a few temporaries outgrow the second-level cache, so elementwise ops are fused...
    Index fused_elements = 1 << 16;
    /// ...and under `compile` from here, below which planning would only cost.
    Index compiled_elements = 1 << 14;

    /// A tensor of up to this many elements gets a link for each when one of them is read or written...
    Index table_elements = 1 << 26;
    /// ...and a pass over this many of them costs as much as recording one access as a node.
    Index elements_per_node = 8;
    /// A Jacobian's directions are swept several at once if the tape has at most this many elements of tensors for
    /// each scalar record. Only records gain by it, and each direction holds adjoints of its own.
    double elements_per_record = 4;

    /// A transpose of this many elements, and at least 1, is put off. A smaller one costs less than that would.
    Index deferred_transpose_elements = 256;

    /// A contiguous part of this many elements may share them with the whole. A smaller one is quicker to copy.
    Index shared_range_elements = 512;
    /// The gradient of an embedding is kept as rows if the table has this many elements more than were read.
    Index unread_elements = 1 << 14;

    /// A smaller LU is Eigen's, which costs less to call. So a program that only solves small systems loads no
    /// OpenBLAS.
    Index lapack_lu_rows = 32;
    /// From this many elements on, sorting by bytes beats insertion.
    Index radix_length = 64;
    /// The tangent of an ODE with up to this many states takes a sweep for each, which beats transposing one.
    Index states_swept_singly = 3;
    /// Ranks pack tensors into messages of up to this size, which keeps latency small and the message in the cache.
    Index message_bytes = 256 << 10;

    /// `mixed_precision` rounds even where that is slower, as it does under `EBB_FORCE_BF16=1`.
    bool forces_bf16 = false;
};

extern constinit Thresholds thresholds;

}  // namespace ebb::detail
