"""Run the benchmarks sequentially on one Apache Kafka broker. Each prints Markdown tables."""

import subprocess
import sys

from benchmarks.measurement import create_parser, run_kafka

REQUIRED_FLAGS = {
    "backlog": ("--data", "--broker"),
    "steady": ("--data", "--broker"),
    "engine": ("--data",),
    "rdf": ("--data",),
    "readers": ("--broker",),
    "http_api": ("--broker",),
    "rules": ("--broker",),
    "pages": ("--data", "--broker"),
    "operations": ("--data", "--broker"),
    "quality": ("--data",),
    "cold_start": ("--data",),
    "soak": ("--broker",),
}

parser = create_parser(__doc__)
parser.add_argument("--only", nargs="+", choices=list(REQUIRED_FLAGS), default=list(REQUIRED_FLAGS))
args = parser.parse_args()
with run_kafka(args.broker) as broker:
    values = {"--data": str(args.data), "--broker": broker}
    for name in args.only:
        print(f"## {name}\n", flush=True)
        flags = [arg for flag in REQUIRED_FLAGS[name] for arg in (flag, values[flag])]
        parts = ["peers", "holdout", "engines", "timing"] if name == "quality" else []
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *parts, *flags], check=True)
