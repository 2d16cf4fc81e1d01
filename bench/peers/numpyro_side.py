"""The HMC workloads in NumPyro. A whole chain is one jitted scan, compiled by the first call and not timed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import problems
from harness import Case, Outcome, serve
from jax_setup import configure
from numpyro.distributions import MultivariateNormal, Normal
from numpyro.infer import HMC, init_to_value

ITERATIONS = 5000


def chain(model: Callable[[], Any]) -> Case:
    kernel = HMC(
        model,
        step_size=0.1,
        num_steps=5,
        trajectory_length=None,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        init_strategy=init_to_value(values={"x": problems.loop_input(problems.NORMAL_COUNT)}),
    )
    start = kernel.init(jax.random.key(1), 0)

    def iterate(state: Any, _: None) -> Any:
        state = kernel.sample(state, (), {})
        return state, state.z["x"]

    run = jax.jit(lambda state: jax.lax.scan(iterate, state, length=ITERATIONS)[1])

    def read(draws: jax.Array) -> Outcome:
        """Draws differ between libraries, so what is compared is the density and gradient at the start."""
        if float(jnp.mean(draws[1:, 0] != draws[:-1, 0])) < 0.5:
            raise RuntimeError("the chain hardly moved")
        return -start.potential_energy, [-start.z_grad["x"]]

    return Case(lambda: run(start).block_until_ready(), read)


def mvnormal() -> Case:
    gaussian = problems.gaussian()
    distribution = MultivariateNormal(jnp.asarray(gaussian.mean), scale_tril=jnp.asarray(gaussian.factor))
    return chain(lambda: numpyro.sample("x", distribution))


def normals() -> Case:
    """One vector site, as NumPyro's users write it: a loop over 250 sites would be unrolled."""
    return chain(lambda: numpyro.sample("x", Normal(0.0, 3.0).expand([problems.NORMAL_COUNT])))


if __name__ == "__main__":
    configure()
    serve({"hmc_mvnormal/jit": mvnormal, "hmc_normals/jit": normals})
