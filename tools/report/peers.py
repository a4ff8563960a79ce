"""Times PyTorch, and the 8-bit optimizers built on it, on the shapes of `wgpu-optim bench`."""

import importlib
import statistics
import time
from collections.abc import Callable

import torch

Shapes = list[tuple[str, list[int]]]
EIGHT_BIT = {
    "bitsandbytes": ("bitsandbytes.optim", "AdamW8bit"),
    "torchao": ("torchao.optim", "AdamW8bit"),
    "flashoptim": ("flashoptim", "FlashAdamW"),
}


class Peers:
    """Each method returns the milliseconds of one step."""

    def __init__(self, device: str, seconds: float) -> None:
        self.device, self.seconds = device, seconds

    def elapsed(self, step: Callable[[], object], count: int) -> float:
        """Seconds for `count` steps, with one wait at the end, as `bench` times its own."""
        wait = torch.get_device_module(self.device).synchronize
        wait()
        began = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return time.perf_counter() - began

    def median_ms(self, step: Callable[[], object]) -> float:
        self.elapsed(step, 2)
        count = 1
        while count < 1024 and self.elapsed(step, count) < 0.03:
            count *= 2
        times: list[float] = []
        while len(times) < 3 or sum(times) < self.seconds:
            times.append(self.elapsed(step, count))
        return 1e3 * statistics.median(times) / count

    def params(self, shapes: Shapes, dtype: torch.dtype = torch.float32) -> list[torch.Tensor]:
        params = []
        for _, shape in shapes:
            param = torch.nn.Parameter(0.05 * torch.randn(shape, device=self.device, dtype=dtype))
            param.grad = torch.randn_like(param)
            params.append(param)
        return params

    def adamw(self, shapes: Shapes) -> float:
        return self.median_ms(torch.optim.AdamW(self.params(shapes), fused=True).step)

    def clipped_adamw(self, shapes: Shapes) -> float:
        params = self.params(shapes)
        optimizer = torch.optim.AdamW(params, fused=True)
        # A scale of 1 takes the same work, and keeps the reused gradients from vanishing.
        scaler = torch.amp.GradScaler(self.device, init_scale=1.0, growth_interval=2**30)
        scaler.scale(torch.zeros((), device=self.device))

        def step() -> None:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(params, 1.0)
            scaler.step(optimizer)
            scaler.update()

        return self.median_ms(step)

    def eight_bit_adamw(self, package: str, shapes: Shapes) -> float:
        module, name = EIGHT_BIT[package]
        optimizer = getattr(importlib.import_module(module), name)
        return self.median_ms(optimizer(self.params(shapes, torch.bfloat16), lr=1e-3).step)

    def muon(self, shapes: Shapes) -> float:
        hidden = {n for n, s in shapes if len(s) == 2 and not n.startswith("embedding")}
        optimizers = [torch.optim.Muon(self.params([(n, s) for n, s in shapes if n in hidden]))]
        if rest := [(n, s) for n, s in shapes if n not in hidden]:
            optimizers.append(torch.optim.AdamW(self.params(rest), fused=True))
        return self.median_ms(lambda: [optimizer.step() for optimizer in optimizers])

    def lbfgs(self, unknowns: int, pairs: int = 10, timed: int = 10) -> float:
        """An iteration with a full history, on the function and start of `bench --lbfgs`."""
        x = (torch.arange(unknowns, device=self.device) % 1009).float() / 336 - 1.5
        first, last = pairs + 1, pairs + 1 + timed
        optimizer = torch.optim.LBFGS(
            [x],
            max_iter=last,
            max_eval=100 * last,
            history_size=pairs,
            tolerance_grad=0,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )
        reached: dict[int, float] = {}

        def closure() -> torch.Tensor:
            a, b = x[0::2], x[1::2]
            valley, off = b - a * a, 1 - a
            x.grad = torch.stack([-400 * a * valley - 2 * off, 200 * valley], 1).flatten()
            loss = (100 * valley * valley + off * off).sum()
            loss.item()  # LBFGS waits for it next in any case.
            reached.setdefault(optimizer.state[x].get("n_iter", 0), time.perf_counter())
            return loss

        optimizer.step(closure)
        return 1e3 * (reached[last] - reached[first]) / timed
