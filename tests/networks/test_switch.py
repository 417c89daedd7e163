from concurrent.futures import ThreadPoolExecutor

import jax

from sedjax.networks.kernels import by_platform, cpu_kernels, on_cpu


def test_the_switch_reaches_compiled_functions_and_other_threads():
    which = jax.jit(lambda x: by_platform(x, cpu=lambda x: x + 1, plain=lambda x: x + 2))
    with ThreadPoolExecutor(1) as pool, cpu_kernels(True):
        assert (which(0), pool.submit(which, 0).result(), on_cpu()) == (1, 1, True)
        with cpu_kernels(False):
            assert (which(0), pool.submit(which, 0).result(), on_cpu()) == (2, 2, False)
        assert which(0) == 1
