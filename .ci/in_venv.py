"""Try or test a checkout with nothing but Python 3.11 or later.

    python .ci/in_venv.py demo [arguments of python -m fastclf]
    python .ci/in_venv.py test [arguments of pytest]

Both install the checkout into .venv, which they make if it is missing.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
COMMANDS = {
    "demo": (".", ["fastclf"]),
    "test": (".[test]", ["pytest", "--numprocesses=auto", "--dist=worksteal"]),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    requirement, module = COMMANDS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print(f"Installing {requirement} into .venv", flush=True)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement]
    sys.exit(
        subprocess.call(install, cwd=ROOT)
        or subprocess.call([PYTHON, "-m", *module, *sys.argv[2:]], cwd=ROOT)
    )
