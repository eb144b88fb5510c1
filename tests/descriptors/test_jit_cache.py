import os
import subprocess
import sys

SOURCES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 1",
    "unrelated.py": "VALUE = 1",
    "internal.py": """
from reidkit._utils.jit import jit_internal
from . import constants

@jit_internal
def transform(x):
    return 2 * x + constants.OFFSET
""",
    "entry.py": """
from reidkit._utils.jit import jit_entry_point
from example.internal import transform

@jit_entry_point
def compute(x):
    return transform(x)
""",
}
SCRIPT = """
import example.unrelated
from example.entry import compute
print(compute(10), sum(compute.stats.cache_hits.values()))
"""


def test_cache_is_invalidated_by_exactly_the_source_dependencies(tmp_path):
    package = tmp_path / "example"
    package.mkdir()
    for name, source in SOURCES.items():
        (package / name).write_text(source)

    def edit_and_run(name, old, new):
        (package / name).write_text(SOURCES[name].replace(old, new))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", SCRIPT]
        value, hits = subprocess.check_output(command, cwd=tmp_path, env=environment).split()
        return int(value), "cached" if int(hits) else "compiled"

    assert edit_and_run("unrelated.py", "1", "2") == (21, "compiled")
    assert edit_and_run("unrelated.py", "1", "3") == (21, "cached")
    assert edit_and_run("internal.py", "2 * x", "3 * x") == (31, "compiled")
    assert edit_and_run("constants.py", "1", "5") == (35, "compiled")
