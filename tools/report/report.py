"""Validates the library, times it beside its peers, and prints one table. Run tools/gpu-report."""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peers import EIGHT_BIT, Peers

SECONDS = 1
FORMATS = ("state8", "bf16", "compact24", "compact")
HEADER = ["Workload", "Ours, ms", "Of the floor", "Peer", "Peer, ms", "Speed-up", "Target"]
Figures = dict[str, Any]


def table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


class Report:
    def __init__(self, bundle: Path, device: str) -> None:
        self.bundle, self.peers = bundle, Peers(device, SECONDS)
        self.rows = [table_row(HEADER), table_row(["---"] * len(HEADER))]
        self.failures: list[str] = []

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Time on a GPU is dear, so a command that fails costs only its own rows."""
        try:
            yield
        except subprocess.CalledProcessError as error:
            self.failures.append(" ".join([error.cmd[0].name, *error.cmd[1:]]))

    def validate(self, options: list[str]) -> None:
        with self.surviving():
            subprocess.check_call([self.bundle / "wgpu-optim", "validate", *options])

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
        self.rows.append(table_row([label, f"{ours_ms:.3f}", share, peer, *against, target]))
        print(self.rows[-1], file=sys.stderr, flush=True)
        torch.cuda.empty_cache()

    def add_adamw(self, name: str) -> None:
        [shapes] = self.json_lines("wgpu-optim", f"shapes {name}")
        adamw, fused = f"--rule adamw --shapes {name}", partial(self.peers.adamw, shapes)
        [ours] = self.bench(f"{adamw} --bare")
        target = "90% of the floor" if ours["params"] >= 1e8 else ""
        self.add(f"AdamW, {name}", ours, "fused AdamW", fused, target)
        [ours] = self.bench(f"{adamw} --loss-scale 1024 --clip-norm 1")
        clipped = partial(self.peers.clipped_adamw, shapes)
        self.add("with unscale, check, clip", ours, "the same three calls", clipped, "1.7×")

    def add_formats(self, name: str, formats: str) -> None:
        [shapes] = self.json_lines("wgpu-optim", f"shapes {name}")
        [ours] = self.bench(f"--rule adamw --shapes {name} --bare --formats {formats}")
        label, target = f"in {formats}", "2×" if formats == "compact" else ""
        self.add(label, ours, "fused f32 AdamW", partial(self.peers.adamw, shapes), target)
        # flashoptim keeps 24-bit weights by default, so it meets both compact presets.
        packages = {"compact": list(EIGHT_BIT), "compact24": ["flashoptim"]}.get(formats, [])
        for package in filter(importlib.util.find_spec, packages):
            eight_bit = partial(self.peers.eight_bit_adamw, package, shapes)
            self.add(label, ours, f"{package} 8-bit AdamW", eight_bit, target)

    def add_muon(self, name: str) -> None:
        [shapes] = self.json_lines("wgpu-optim", f"shapes {name}")
        [ours] = self.bench(f"--rule muon --shapes {name} --bare")
        label = f"Muon, {name}, {ours['gflops']:.0f} GFLOP/s"
        self.add(label, ours, "Muon (bf16)", partial(self.peers.muon, shapes), "")

    def add_lbfgs(self, unknowns: int) -> None:
        [ours] = self.bench(f"--lbfgs {unknowns}")
        self.add(f"L-BFGS, {unknowns}", ours, "LBFGS", partial(self.peers.lbfgs, unknowns), "")

    def add_burn(self) -> None:
        rows = self.json_lines("burn-bench", f"--json --seconds {SECONDS}")

        def add(label: str, ours_ms: float, burn_ms: float, target: str = "") -> None:
            ours = {"step_ms": ours_ms}
            self.add(f"In Burn, {label}", ours, "Burn's AdamW", lambda: burn_ms, target)

        def mean(key: str) -> float:
            return statistics.geometric_mean(row[key] for row in rows)

        for row in rows:
            add(f"{row['case']}, check off", row["ours_ms"], row["burn_ms"])
            add(f"{row['case']}, check on", row["checked_ms"], row["burn_ms"])
            add(f"{row['case']}, first step", row["ours_first_ms"], row["burn_first_ms"])
        add("geometric mean, check off", mean("ours_ms"), mean("burn_ms"), "2×")
        add("geometric mean, check on", mean("checked_ms"), mean("burn_ms"))

    def sweep(self, shapes: str) -> None:
        """Prints every kernel shape's time, fastest first."""
        for formats in ("f32", "compact"):
            arguments = f"bench --rule adamw --shapes {shapes} --bare --formats {formats} --sweep"
            rows = self.json_lines("wgpu-optim", f"{arguments} --seconds 0.2 --json")
            for row in sorted(rows, key=lambda row: row["step_ms"]):
                share = row["floor_ms"] / row["step_ms"]
                print(
                    f"{formats:8}{row['step_ms']:9.3f} ms {share:5.0%} {row['tuning']}", flush=True
                )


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
    report.validate([] if on_gpu else ["--quick"])
    report.validate(["--quick", "--formats", "compact24"])
    verdict = "FAILED" if report.failures else "passed"

    model = "gpt2" if on_gpu else "gpt2-mini"
    sections: list[Callable[[], None]] = [partial(report.add_adamw, model)]
    sections += [partial(report.add_formats, model, formats) for formats in FORMATS]
    sections += [partial(report.add_adamw, "gpt2-mini")] if on_gpu else []
    sections += [
        partial(report.add_adamw, "1000x1024"),
        partial(report.add_muon, "gpt2" if on_gpu else "4x256x256"),
        partial(report.add_lbfgs, 4194304),
    ]
    sections += [report.add_burn] if (arguments.bundle / "burn-bench").exists() else []
    sections += [partial(report.sweep, model)] if arguments.sweep else []
    for section in sections:
        with report.surviving():
            section()

    print(f"\nValidation {verdict} on {adapter}. PyTorch {torch.__version__} ran on {peer_device}.")
    print(*(f"This failed: {command}" for command in report.failures), "", *report.rows, sep="\n")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
