// Whose memory a tensor uses, and bf16 as a dtype to store in.

#include <bit>

#include "core/common.hpp"
#include "support/thresholds.hpp"

namespace {

bool shares_elements(T part, T whole) {
    const std::span<const float> all = whole.data<float>();
    return part.data<float>().data() >= all.data() && part.data<float>().data() < all.data() + all.size();
}

}  // namespace

TEST_CASE("a borrowed tensor reads the caller's memory, and writes to a copy") {
    std::vector<float> buffer(1 << 17, 2);
    const Tensor seen = borrow(std::span{buffer}, {256, 512});
    CHECK(seen.data<float>().data() == buffer.data());
    CHECK(sum(gradient([](T x) { return sum(x * x); }, seen)) == 4 << 17);

    Tensor changed = borrow(std::span{buffer}, {256, 512});
    changed(0, 0) = 9;
    Tensor written = borrow(std::span{buffer}, {256, 512});
    written.mutable_data<float>()[0] = 9;
    CHECK(buffer[0] == 2);

    const Tensor results[] = {seen + 1, transpose(seen), slice(seen, 0, 0, 128), cast(seen, f64)};
    std::fill(buffer.begin(), buffer.end(), -1);
    for (const Tensor& result : results) CHECK(min(result) >= 2);

    CHECK(borrow(std::span<const double>{}, {0, 3}).to_vector().empty());
    CHECK_THROWS_WITH(borrow(std::span{buffer}, {3}), ContainsSubstring("borrow: expected 3 elements"));
}

TEST_CASE("outside memory lives for as long as anything refers to it") {
    auto memory = std::make_shared<std::vector<float>>(4096, 1);
    const std::weak_ptr<void> watched = memory;
    const std::span<const float> elements(*memory);
    Tensor half = row(borrow(elements, {2, 2048}, std::move(memory)), 1);
    CHECK((!watched.expired() && sum(half) == 2048));
    half = {};
    CHECK(watched.expired());
}

TEST_CASE("a large part of the first axis shares its elements, and is still a value") {
    Tensor whole = randn({8, 1024});
    const Tensor original = whole * 1;
    std::vector<Tensor> halves = split(whole, 2);
    CHECK(shares_elements(halves[1], whole));
    CHECK(!shares_elements(row(whole, 3), whole));
    CHECK(shares_elements(slice(halves[1], 0, 0, 2), whole));
    CHECK(!shares_elements(row(halves[1], 0), whole));  // it is a quarter of its half, and would keep the whole alive

    halves[0](0, 0) = 100;
    whole(4, 0) = 200;
    CHECK((whole(0, 0) == original(0, 0) && halves[1](0, 0) == original(4, 0)));

    const auto loss = [](Tensor x) {
        const Tensor top = slice(x, 0, 0, 4);
        set_row(x, 0, zeros({1024}));
        return sum(square(top)) + sum(x);
    };
    CHECK(gradient(loss, original).to_vector() ==
          testing::under(testing::as_if_small, [&] { return gradient(loss, original); }).to_vector());
}

TEST_CASE("a dispatch refuses a dtype that it does not list") {
    CHECK_THROWS_WITH(detail::with_float_type(i64, [](auto) {}), ContainsSubstring("no kernel for i64"));
    CHECK_THROWS_WITH(detail::with_type(bf16, [](auto) {}), ContainsSubstring("no kernel for bf16"));
}

TEST_CASE("bf16 rounds to the nearest with ties to even, and keeps NaNs and infinities") {
    // Every bf16, and the floats just around the tie above it.
    std::vector<float> given;
    std::vector<std::uint16_t> expected;
    for (std::uint32_t bits = 0; bits < 1 << 16; ++bits) {
        if ((bits & 0x7F80) == 0x7F80) continue;
        for (const std::uint32_t rest : {0U, 0x7FFFU, 0x8000U, 0x8001U}) {
            given.push_back(std::bit_cast<float>(bits << 16 | rest));
            expected.push_back(static_cast<std::uint16_t>(bits + (rest > 0x8000 || (rest == 0x8000 && bits % 2 == 1))));
        }
    }
    const Tensor rounded = cast(tensor(given), bf16);
    const auto has_bits = [](BFloat16 x, std::uint16_t bits) { return x.bits == bits; };
    CHECK(std::equal(rounded.data<BFloat16>().begin(), rounded.data<BFloat16>().end(), expected.begin(), has_bits));

    const float low_nan = std::bit_cast<float>(0x7F800001U), high_nan = std::bit_cast<float>(0xFFFFFFFFU);
    const Tensor special = cast(tensor({low_nan, high_nan, inf, -inf}), bf16);
    CHECK((isnan(special[0]) && isnan(special[1]) && special[2] == inf && special[3] == -inf));

    // By way of the nearest float, each of these would be a tie, and go the other way.
    const Tensor near_ties = tensor({1 + 0x1p-8 + 0x1p-40, 1 + 0x3p-8 - 0x1p-40, 1e300, -1e-300}, f64);
    CHECK(cast(near_ties, bf16).to_vector() == Values{1 + 0x1p-7, 1 + 0x1p-7, inf, 0});
}

TEST_CASE("bf16 is moved as it is, and computed with in f32 or refused") {
    const Tensor x = cast(uniform({20, 20}) * 3 + 0.25, bf16), wide = cast(x, f32);
    using Op = Tensor (*)(T);
    const Op moves[] = {
        [](T t) { return transpose(t); },
        [](T t) {
            return permute(reshape(t, {4, 5, 20}), {2, 0, 1});
        },
        [](T t) {
            return concat({row(t, 3), row(t, 1)});
        },
        [](T t) { return slice(t, 1, 1, 9, 2); },
        [](T t) {
            return gather(t, std::vector<Index>{4, 4, 0});
        },
        [](T t) {
            return broadcast_to(slice(t, 1, 0, 1), {2, 20, 7});
        },
        [](T t) { return flip(roll(t, 3, 0), 1); },
        [](T t) { return masked_select(t, t > 1.3); },
        [](T t) { return scatter(t, tensor({2}, i64), row(t, 0)); },
        [](T t) { return diag(t); },
    };
    for (const Op& op : moves) {
        INFO("move " << &op - moves);
        CHECK((op(x).dtype() == bf16 && op(x).to_vector() == op(wide).to_vector()));
    }
    const Op computed[] = {
        [](T t) { return exp(t) - t * 0.1 + 1 / t; },
        [](T t) { return maximum(t * t, -t); },
        [](T t) { return where(t > 1, t, 0.1) + clamp(t, 0.7, 1.1); },
        [](T t) { return sum(t, 0) + mean(t, 1) + max(t, 0) + argmax(t, 1); },
        [](T t) { return cumsum(t, 0) + cumprod(t, 1) + sum(t); },
        [](T t) { return matmul(t, t) + matmul(t, transpose(t)) + matmul(t, row(t, 0)); },
        [](T t) { return einsum("ij,kj->ik", t, t); },
    };
    for (const Op& op : computed) {
        INFO("op " << &op - computed);
        CHECK((op(x).dtype() == f32 && relative_error(op(x), op(wide)) < 1e-6));
    }
    const Op either[] = {
        [](T t) { return softmax(t); },     [](T t) { return logsumexp(t, 0); },
        [](T t) { return variance(t, 0); }, [](T t) { return prod(t, 0); },
        [](T t) { return sort(t).values; }, [](T t) { return unique(t); },
        [](T t) { return inverse(t); },     [](T t) { return scatter_add(t, tensor({2}, i64), row(t, 0)); },
        [](T t) { return norm(t, 0); },     [](T t) { return tril(t); },
    };
    for (const Op& op : either) {
        INFO("op " << &op - either);
        try {
            const Tensor y = op(x);
            CHECK(relative_error(cast(y, f32), op(wide)) < 1e-6);
        } catch (const Error& error) {
            CHECK_THAT(error.what(), ContainsSubstring("bf16"));
        }
    }

    Tensor written = zeros({2}, bf16);
    written[1] = 1.5;
    CHECK(to_string(written) == "[0, 1.5] bf16[2]");
    CHECK_THROWS_WITH(cast(full({1}, 300, bf16), u8), ContainsSubstring("300"));
    CHECK_THROWS_WITH(x + cast(x, f64), ContainsSubstring("bf16 and f64"));
    CHECK_THROWS_WITH(gradient([](T t) { return sum(cast(t, bf16)); }, wide), ContainsSubstring("no gradient"));
}
