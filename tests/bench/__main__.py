"""Runs each `bench_TOPIC.py` here, or only the topics named: `make bench ONLY="peers activity"`."""

import importlib
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.support.process import ROOT

topics = sorted(file.stem.removeprefix("bench_") for file in Path(__file__).parent.glob("bench_*.py"))
if strangers := set(sys.argv[1:]) - set(topics):
    sys.exit(f"no such benchmark: {', '.join(strangers)}; there are {', '.join(topics)}")
# Not under /tmp, which is often memory: a sync there costs nothing.
(ROOT / "build").mkdir(exist_ok=True)
for topic in sys.argv[1:] or topics:
    print(f"\n## {topic}\n", flush=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-") as scratch:
        uvloop.run(importlib.import_module(f"tests.bench.bench_{topic}").run(Path(scratch)))
