"""The workloads and their targets. A target is a peer's time over ebb's, both from one run on the same threads."""

from dataclasses import dataclass, field

# How far a value, or an array in norm, may be from ebb's. In f32 a relu's input may round to the other side of
# zero, and Adam's first steps turn the rounding of a tiny gradient into a whole step.
F64 = 1e-9
F32 = 1e-4
F32_WITH_KINKS = 2e-3
F32_RESNET = 3e-2  # With millions of kinks, PyTorch's own gradients in f32 and f64 are 1% apart.

BF16 = 0.2  # Each side rounds other things, and a rounding that crosses a kink changes a whole gradient.

MEAN_TARGET = 2.2  # The geometric mean on one thread, without the whole models.


@dataclass(frozen=True)
class Workload:
    """On several threads no peer may be ahead, and a whole model keeps its target."""

    name: str
    tolerance: float
    target: float
    against: str | None = None  # The side that the target names. By default, the fastest peer.
    over_products: float | None = None  # Taking at most this many times its bare products also meets the target.
    extras: dict[str, float] = field(default_factory=dict)  # Variants that do more than the peers', and their targets.
    whole_model: bool = False
    over_f32: float | None = None  # In mixed precision: how much quicker than its own variant `f32` it must be.

    def target_of(self, variant: str, threads: int) -> float | None:
        if not self.is_headline(variant):
            return self.extras.get(variant) if threads == 1 else None
        return self.target if threads == 1 or self.whole_model else min(self.target, 1)

    def is_headline(self, variant: str) -> bool:
        """Whether a variant is the workload as the peers have it. The slowest of those stands for the workload."""
        return variant not in {"compiled", "f32"} and variant not in self.extras


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("mlp_small", F32, 2, over_products=1.03),
        Workload("mlp_large", F32, 1.05, over_products=1.03),
        Workload("dense_10", F64, 1.2),
        Workload("dense_128", F32, 8),
        Workload("pullback_10", F64, 0.5, against="limit"),
        Workload("vae_f32", F32, 1.2, over_products=1.05),
        Workload("vae_f64", F64, 1.2),
        Workload("step_vae", F32_WITH_KINKS, 1.27),
        Workload("step_mnist", F32_WITH_KINKS, 1.2, over_products=1.05),
        Workload("step_tiny", F32_WITH_KINKS, 9),
        Workload("predict_1", F32, 1.5, against="libtorch"),
        Workload("index_sum", F64, 2),
        Workload("loop_add", F64, 1.5),
        Workload("rosenbrock", F64, 1, extras={"parallel": 1.5}),
        Workload("tiny_add", F64, 1),
        Workload("tiny_rnn", F64, 1),
        Workload("tiny_hmm", F64, 1),
        Workload("normal_loop", F64, 3),
        Workload("mvnormal", F64, 4),
        Workload("mvnormal_cov", F64, 3),
        Workload("bnn_unlinked", F64, 1.3, extras={"model": 0.5}),
        Workload("bnn_linked", F64, 1.3, extras={"model": 0.5}),
        Workload("hmc_mvnormal", F64, 2),
        Workload("hmc_normals", F64, 2),
        Workload("elementwise", F32, 1.4),
        Workload("step_gpt", F32, 1.3, whole_model=True),
        Workload("attention", F32, 1.35, whole_model=True),
        Workload("step_lstm", F32, 1.45, whole_model=True),
        Workload("step_gru", F32, 1.7, whole_model=True),
        Workload("step_resnet", F32_RESNET, 1.3, whole_model=True),
        Workload("step_embedding", F32, 5, whole_model=True),
        Workload("step_lora", F32, 1.6, whole_model=True),
        Workload("generate", F32, 3, whole_model=True),
        Workload("mixed_step_vae", BF16, 1.4, over_f32=1.5),
        Workload("mixed_step_gpt", BF16, 1.4, over_f32=1.35),
        Workload("mixed_step_mnist", BF16, 1, over_f32=1.35),
        Workload("mixed_mlp_large", BF16, 1, over_f32=1.35),
        Workload("mixed_step_resnet", BF16, 1, over_f32=1.35),
        Workload("mixed_step_lstm", BF16, 1, over_f32=1.35),
        Workload("mixed_step_lora", BF16, 1.3, over_f32=1),
    ]
}


@dataclass(frozen=True)
class Cliff:
    """Something that must cost at most `most` times its baseline: another variant of ebb's, or a peer."""

    name: str
    baseline: str
    most: float
    tolerance: float | None = F64  # None where the two compute different things.


CLIFFS = {
    cliff.name: cliff
    for cliff in [
        Cliff("cliff_hvp_loop", "gradient", 10, None),
        Cliff("cliff_hvp_normal", "gradient", 10, None),
        Cliff("cliff_hvp_k_means", "gradient", 4, None),
        Cliff("cliff_wave", "doubles", 35, None),
        Cliff("cliff_wave_tensors", "vectors", 1.2),
        Cliff("cliff_hessian", "jax", 3),
        Cliff("cliff_logaddexp", "formula", 1.5),
        Cliff("cliff_logsumexp", "formula", 1.5),
        Cliff("cliff_log_mix", "formula", 1.5),
        Cliff("cliff_dual", "textbook", 1.1),
    ]
}

SWEEP_WIDTHS = [4, 7, 16, 33, 64, 127, 256, 513, 1024, 2048]
SWEEP_BATCHES = [1, 3, 16, 61, 256, 1023, 4096]
SWEEP_LENGTHS = [10**power for power in range(2, 8)]

# The scalar operations in one turn of each loop, as it is written.
LOOP_OPERATIONS = {"index_sum": 1, "rosenbrock": 8}
TAPE_LENGTH = 10**6
