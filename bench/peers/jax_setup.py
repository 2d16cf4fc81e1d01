"""Settings that JAX and NumPyro share."""

import os

import jax


def configure() -> None:
    """Call before the first array is made. XLA sizes its thread pools by the affinity that the driver has set."""
    if len(os.sched_getaffinity(0)) == 1:
        os.environ["XLA_FLAGS"] = f"--xla_cpu_multi_thread_eigen=false {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Handing a short call to another thread only costs.
