"""Runs ghz, and reads its report."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).with_name("configs")


@dataclass(frozen=True)
class Report:
    statuses: dict[str, int]
    per_second: float
    latencies: list[float]  # seconds, of the calls that ended OK


def ghz(config: Path, address: str, seconds: float, *flags: object) -> Report:
    """Run a configuration for `seconds`. The server's reflection supplies the proto."""
    command = ["ghz", f"--config={config}", f"--duration={seconds}s", "--format=json"]
    done = subprocess.run(
        [*command, *map(str, flags), address],
        stdout=subprocess.PIPE,
        check=True,
        timeout=seconds + 120,
    )
    report: dict[str, Any] = json.loads(done.stdout)
    latencies = [call["latency"] / 1e9 for call in report["details"] if call["status"] == "OK"]
    return Report(
        report["statusCodeDistribution"], len(latencies) / report["total"] * 1e9, latencies
    )
