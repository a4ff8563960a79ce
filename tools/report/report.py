"""Validates the library, times it beside its peers, and prints one table. Run tools/gpu-report."""

import argparse
import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peers import EIGHT_BIT, Peers

SECONDS = 1
HEADER = ["Workload", "Ours, ms", "Of the floor", "Peer", "Peer, ms", "Speed-up", "Target"]
Figures = dict[str, Any]


class Report:
    def __init__(self, bundle: Path, device: str) -> None:
        self.bundle, self.peers = bundle, Peers(device, SECONDS)
        self.rows = [HEADER, ["---"] * len(HEADER)]

    def json_lines(self, program: str, arguments: str) -> list[Any]:
        print(program, arguments, file=sys.stderr, flush=True)
        output = subprocess.check_output([self.bundle / program, *arguments.split()], text=True)
        return [json.loads(line) for line in output.splitlines()]

    def bench(self, arguments: str) -> list[Figures]:
        return self.json_lines("wgpu-optim", f"bench {arguments} --seconds {SECONDS} --json")

    def add(
        self, label: str, ours: Figures, peer: str, time_peer: Callable[[], float], target: str
    ) -> None:
        ours_ms = ours.get("step_ms") or ours["iteration_ms"]
        share = f"{ours['floor_ms'] / ours_ms:.0%}" if "floor_ms" in ours else ""
        try:
            peer_ms = time_peer()
            against = [f"{peer_ms:.3f}", f"{peer_ms / ours_ms:.2f}×"]
        except Exception as error:  # A peer that cannot run here costs only its own row.
            print(f"{peer} failed: {error!r}", file=sys.stderr)
            against = ["failed", ""]
        self.rows.append([label, f"{ours_ms:.3f}", share, peer, *against, target])
        torch.cuda.empty_cache()

    def add_adamw(self, name: str, every_format: bool) -> None:
        [shapes] = self.json_lines("wgpu-optim", f"shapes {name}")
        adamw, fused = f"--rule adamw --shapes {name}", partial(self.peers.adamw, shapes)
        [ours] = self.bench(f"{adamw} --bare")
        target = "90% of the floor" if ours["params"] >= 1e8 else ""
        self.add(f"AdamW, {name}", ours, "fused AdamW", fused, target)
        [ours] = self.bench(f"{adamw} --loss-scale 1024 --clip-norm 1")
        clipped = partial(self.peers.clipped_adamw, shapes)
        self.add("with unscale, check, clip", ours, "the same three calls", clipped, "1.7×")
        for formats in ("state8", "bf16", "compact24", "compact") if every_format else ():
            [ours] = self.bench(f"{adamw} --bare --formats {formats}")
            target = "2×" if formats == "compact" else ""
            self.add(f"in {formats}", ours, "fused f32 AdamW", fused, target)
        for package in filter(importlib.util.find_spec, EIGHT_BIT if every_format else ()):
            eight_bit = partial(self.peers.eight_bit_adamw, package, shapes)
            self.add("in compact", ours, f"{package} 8-bit AdamW", eight_bit, "2×")

    def add_muon(self, name: str) -> None:
        [shapes] = self.json_lines("wgpu-optim", f"shapes {name}")
        [ours] = self.bench(f"--rule muon --shapes {name} --bare")
        label = f"Muon, {name}, {ours['gflops']:.0f} GFLOP/s"
        self.add(label, ours, "Muon (bf16)", partial(self.peers.muon, shapes), "")

    def add_lbfgs(self, unknowns: int) -> None:
        [ours] = self.bench(f"--lbfgs {unknowns}")
        self.add(f"L-BFGS, {unknowns}", ours, "LBFGS", partial(self.peers.lbfgs, unknowns), "")

    def add_burn(self) -> None:
        for row in self.json_lines("burn-bench", f"--json --seconds {SECONDS}"):
            for key, check, target in (("ours_ms", "off", "2× overall"), ("checked_ms", "on", "")):
                label, ours = f"In Burn, {row['case']}, check {check}", {"step_ms": row[key]}
                self.add(label, ours, "Burn's AdamW", partial(float, row["burn_ms"]), target)

    def sweep(self, shapes: str) -> None:
        """Prints every kernel shape's time, fastest first."""
        for formats in ("f32", "compact"):
            arguments = f"bench --rule adamw --shapes {shapes} --bare --formats {formats} --sweep"
            rows = self.json_lines("wgpu-optim", f"{arguments} --seconds 0.2 --json")
            for row in sorted(rows, key=lambda row: row["step_ms"]):
                share = row["floor_ms"] / row["step_ms"]
                print(f"{formats:8}{row['step_ms']:9.3f} ms {share:5.0%} {row['tuning']}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/gpu-report", description=__doc__)
    parser.add_argument("bundle", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--sweep", action="store_true", help="also time every kernel shape")
    parser.add_argument("--cpu", action="store_true", help="run PyTorch on the CPU, on less data")
    arguments = parser.parse_args()
    on_gpu = torch.cuda.is_available() and not arguments.cpu
    report = Report(arguments.bundle, "cuda" if on_gpu else "cpu")

    adapter = report.bench("--rule sgd --shapes 10")[0]["adapter"]
    peer_device = torch.cuda.get_device_name() if on_gpu else "the CPU"
    if on_gpu and peer_device not in adapter:
        sys.exit(f"PyTorch has {peer_device} and wgpu {adapter}; check the Vulkan driver")
    validate = [arguments.bundle / "wgpu-optim", "validate"]
    for options in ([] if on_gpu else ["--quick"], ["--quick", "--formats", "compact24"]):
        if code := subprocess.call([*validate, *options]):
            return code

    model = "gpt2" if on_gpu else "gpt2-mini"
    report.add_adamw(model, every_format=True)
    for name in ("gpt2-mini", "1000x1024") if on_gpu else ("1000x1024",):
        report.add_adamw(name, every_format=False)
    report.add_muon("gpt2" if on_gpu else "4x256x256")
    report.add_lbfgs(4194304)
    if (arguments.bundle / "burn-bench").exists():
        report.add_burn()
    if arguments.sweep:
        report.sweep(model)

    print(f"\nValidation passed on {adapter}. PyTorch {torch.__version__} ran on {peer_device}.\n")
    for row in report.rows:
        print(f"| {' | '.join(row)} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
